"""Schemas, their grammars, and checking and running queries. Nothing here knows a model."""
