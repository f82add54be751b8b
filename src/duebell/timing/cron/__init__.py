"""Parse a cron expression, and find its times in a zone."""
