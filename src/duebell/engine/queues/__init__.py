"""Pause and resume queues."""
