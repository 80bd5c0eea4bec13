"""Engines run the beam step against a model and its KV storage."""
