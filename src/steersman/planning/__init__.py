"""Solving a known model."""
