"""Functions with a faster form: `x.py` is the torch reference of `triton/x.py` and `cpu/x.py`."""
