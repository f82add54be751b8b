"""Run the real engine in tests, on a clock that the test moves."""
