"""Create, change, save and list jobs."""
