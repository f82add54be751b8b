"""The dispatcher, and the wiring for AWS and for one machine."""
