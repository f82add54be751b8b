"""Records, their transitions, and the shapes of requests and answers. No I/O."""
