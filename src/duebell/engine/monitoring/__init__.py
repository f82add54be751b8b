"""Read how the scheduler and its jobs are doing."""
