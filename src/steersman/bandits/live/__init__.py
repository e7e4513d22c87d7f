"""Bandits on live traffic, and on its logs."""
