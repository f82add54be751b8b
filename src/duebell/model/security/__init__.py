"""API keys, audit entries and the secrets that sign webhooks."""
