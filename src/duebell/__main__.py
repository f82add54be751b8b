"""`python -m duebell`."""

from duebell.cli.main import main

main()
