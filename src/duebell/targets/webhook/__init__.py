"""Send a job to a URL."""
