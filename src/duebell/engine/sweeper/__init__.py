"""Send the messages that are due, and recover from lost ones."""
