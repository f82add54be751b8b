"""What users write against: tasks, and the client."""
