"""The beam step over an OpenAI-compatible completions endpoint."""
