"""What Numba compiles. A body takes the number of an item, and may neither allocate nor raise.

`strips` and `across` are the vector operations, `tiles` and `amx` the products' inner loops.
"""
