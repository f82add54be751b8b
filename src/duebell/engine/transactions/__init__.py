"""How every write is made. Start at `apply`; `commit` explains the loop behind it."""
