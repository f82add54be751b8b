"""Other schedulers. These modules run in .tools/bench, where Duebell is not installed."""
