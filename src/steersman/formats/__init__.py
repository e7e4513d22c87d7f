"""Turning files and frames into models."""
