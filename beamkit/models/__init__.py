"""Models: what is known of one before it runs, and the embedded engine's way of running it."""
