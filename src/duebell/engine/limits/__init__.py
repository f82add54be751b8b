"""Concurrency and rate limits, and the wait list of each."""
