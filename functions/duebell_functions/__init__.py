"""The Lambda entry points. Each sets itself up on import, in Lambda's init phase."""
