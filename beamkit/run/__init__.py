"""Running a task over an input."""
