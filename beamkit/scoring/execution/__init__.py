"""Execution accuracy: whether a predicted query gives the gold query's result."""
