"""Files in and out: rows from any input, and results in any format."""
