"""A job from its settings to its output; and recipes, which describe jobs."""
