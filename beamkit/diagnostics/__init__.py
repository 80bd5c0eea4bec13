"""Checks that users run on their own installation and servers."""
