"""`duebell queues`."""

from typing import Annotated

import typer

from duebell.cli.connect import Note, connect
from duebell.cli.output.tables import show_list
from duebell.cli.output.text import AsJson, report

cli = typer.Typer(help="Stop a queue during an incident, and start it again.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", hidden=True)]


@cli.command("list")
def list_queues(as_json: AsJson = False) -> None:
    """List the queues."""
    with connect() as client:
        queues = client.queues.list()
    show_list(
        queues,
        {
            "QUEUE": lambda queue: queue.name,
            "KIND": lambda queue: queue.kind,
            "STATE": lambda queue: "paused" if queue.paused else "active",
            "SINCE": lambda queue: queue.paused_at,
            "NOTE": lambda queue: queue.note,
        },
        "No queues.",
        as_json,
    )


@cli.command()
def pause(name: Name, note: Note = None, as_json: AsJson = False) -> None:
    """Start no more jobs. They wait, and spend no attempts."""
    with connect() as client:
        queue = client.queues.pause(name, note=note)
    report(queue, f"{name}  paused; running attempts go on, and other jobs wait", as_json)


@cli.command()
def resume(name: Name, as_json: AsJson = False) -> None:
    """Start jobs again, with those that waited."""
    with connect() as client:
        queue = client.queues.resume(name)
    report(queue, f"{name}  resumed", as_json)
