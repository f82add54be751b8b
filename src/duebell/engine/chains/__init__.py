"""Jobs linked by `needs`, `then` and `on_failure`."""
