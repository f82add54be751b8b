"""API keys, the audit record and the secrets that sign webhooks."""
