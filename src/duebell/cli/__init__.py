"""The `duebell` command."""
