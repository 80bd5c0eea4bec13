"""What runs a model on one kind of device. `choice.py` picks one, once, when it is loaded."""
