"""Cancel every job of a group."""
