"""The Store and Queue protocols, and their adapters."""
