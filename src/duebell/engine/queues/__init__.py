"""Pause and resume queues, and tell whether one still exists."""
