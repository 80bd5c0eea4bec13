"""Functions with a Triton kernel: `x.py` has the torch reference, and `x_triton.py` the kernel."""
