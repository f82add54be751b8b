"""What the relay delivers to, for jobs that no handler runs."""
