"""`duebell webhooks`."""

from typing import TYPE_CHECKING, Annotated

import typer

from duebell.cli.connect import connect
from duebell.cli.output.tables import show_list
from duebell.cli.output.text import AsJson

if TYPE_CHECKING:
    from duebell.schemas.webhooks import SecretInfo

cli = typer.Typer(help="Read and rotate the secrets that sign webhooks.", no_args_is_help=True)


@cli.command()
def secrets(as_json: AsJson = False) -> None:
    """Show the secrets that sign now, newest first."""
    with connect() as client:
        _show(client.webhooks.secrets(), as_json)


@cli.command()
def rotate(
    overlap: Annotated[
        str | None, typer.Option(metavar="SPAN", help="How long the old ones sign; 24h by default.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a new secret."""
    with connect() as client:
        _show(client.webhooks.rotate(overlap=overlap), as_json)


def _show(found: "list[SecretInfo]", as_json: bool) -> None:
    show_list(
        found,
        {
            "SECRET": lambda item: item.secret,
            "CREATED": lambda item: item.created_at,
            "EXPIRES": lambda item: item.expires_at,
        },
        "No secrets.",
        as_json,
    )
