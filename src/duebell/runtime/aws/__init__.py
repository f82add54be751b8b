"""Nodes on AWS: in Lambda, and in a worker."""
