"""Processes that prepare and check rows, so that the driver has its core for the engine."""
