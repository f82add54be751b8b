"""One file per duty. The engine is given its clock and randomness, and starts no threads."""
