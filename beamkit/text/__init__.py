"""Text outside the model: languages and sentences."""
