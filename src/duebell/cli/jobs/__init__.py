"""`duebell jobs`."""
