"""Results as frames, text and JSON."""
