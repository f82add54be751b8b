"""What a handler is given, what it may raise, and how its attempt ended."""
