"""Handler processes, which keep the user's code out of `duebell serve` and `duebell worker`."""
