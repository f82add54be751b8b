"""The real engine under faults, on a virtual clock. A seed fixes everything that happens."""
