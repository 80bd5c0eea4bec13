"""GPU kernels. Each has the name of its reference's module."""
