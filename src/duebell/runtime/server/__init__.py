"""The node of `duebell serve`, and its HTTP server."""
