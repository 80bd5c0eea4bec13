"""Reading inputs and writing results, a chunk at a time."""
