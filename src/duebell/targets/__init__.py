"""The kinds of job: a task, a webhook, or a message to a plain queue. Start at `base`."""
