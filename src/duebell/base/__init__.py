"""Errors, time, text and limits: what every layer uses. No I/O."""
