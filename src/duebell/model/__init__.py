"""Stored records, and the pure functions that change them. No I/O."""
