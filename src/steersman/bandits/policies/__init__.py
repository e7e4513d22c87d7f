"""The policies, one family to a file."""
