"""Measurements of the real commands. `make bench` runs them."""
