"""CPU kernels, which Numba compiles at first use. Each has the name of its reference's module."""
