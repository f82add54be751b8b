"""A deployment on moto, in this process."""
