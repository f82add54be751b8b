"""The client for the HTTP API."""
