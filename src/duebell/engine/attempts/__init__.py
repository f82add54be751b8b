"""Take a lease on a due job, and record how its attempt ended."""
