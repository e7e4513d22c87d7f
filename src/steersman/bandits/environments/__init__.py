"""The environments, one family to a file."""
