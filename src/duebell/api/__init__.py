"""The HTTP API, as one function from an API Gateway event to its response."""
