"""Deciding from samples of a process."""
