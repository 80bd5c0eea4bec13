"""CPU kernels. Each module has the name of its reference's, and launches code from `loops`.

Only `loops` imports Numba, and only until `compiled` has put the machine code in the cache.
"""
