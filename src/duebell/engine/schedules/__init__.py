"""Schedules: rows with a cursor, which make ordinary jobs."""
