import sys

import typer

from duebell.cli import apply, keys, serve, worker
from duebell.cli.next import next_times
from duebell.cli.output import show_error
from duebell.model.errors import DuebellError

cli = typer.Typer(
    help="A job scheduler that is on time to the second, and can say what happened.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
cli.command()(serve.serve)
cli.command("next")(next_times)
cli.command()(worker.worker)
cli.command()(apply.apply)
cli.add_typer(keys.cli, name="keys")


def main() -> None:
    try:
        cli(prog_name="duebell")
    except DuebellError as error:
        show_error(error.detail)
        sys.exit(1)
