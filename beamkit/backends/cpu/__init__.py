"""A CPU: packed and cached weights, int8, shortlists, two lanes, and the Numba kernels."""
