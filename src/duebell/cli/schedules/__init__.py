"""`duebell schedules`, and the file that `duebell apply` reads."""
