"""Models and policies: valid once built, then immutable."""
