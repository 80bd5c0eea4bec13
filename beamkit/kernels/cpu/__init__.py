"""CPU kernels, which Numba compiles at first use. Each has the name of its reference's module.

`strips` and `across` are their vector operations, `tiles` the products' loops, `threads` the pool.
"""
