"""The scheduler's logic. It is given its clock and randomness, and starts no threads."""
