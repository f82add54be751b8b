"""`duebell keys`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from duebell.cli.output import AsJson, show_json
from duebell.engine import keys
from duebell.engine.context import Context
from duebell.model.errors import Invalid
from duebell.model.key import Role

cli = typer.Typer(help="Manage API keys.", no_args_is_help=True)

Stack = Annotated[
    str | None, typer.Option(metavar="NAME", help="A deployed stack; uses your AWS credentials.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which one, if the stack has several.")
]
Database = Annotated[Path | None, typer.Option(metavar="FILE", help="The file of `duebell serve`.")]


@cli.command()
def create(
    stack: Stack = None,
    scheduler: Scheduler = None,
    db: Database = None,
    name: Annotated[str, typer.Option(help="Who or what will use the key.")] = "admin",
    as_json: AsJson = False,
) -> None:
    """Make a key. It is shown once, as only its hash is stored."""
    secret = keys.new_secret()
    with _reach(stack, scheduler, db) as (url, ctx):
        key = keys.register(ctx, secret, name, Role.ADMIN)
    if as_json:
        show_json({"url": url, "key": secret, "id": key.id, "name": key.name, "role": key.role})
        return
    print("Keep this key: it is not stored, and cannot be shown again.\n")
    print(f"  export DUEBELL_URL={url}")
    print(f"  export DUEBELL_API_KEY={secret}\n")
    print("Try it:\n")
    print(f"  curl {url}/v1/jobs -H 'Authorization: Bearer {secret}' \\")
    print("""    -d '{"task": "hello", "delay": 5, "payload": {"name": "Ada"}}'""")


@contextmanager
def _reach(
    stack: str | None, scheduler: str | None, db: Path | None
) -> Iterator[tuple[str, Context]]:
    if stack and not db:
        from duebell.runtime.stacks import find_deployment

        yield find_deployment(stack, scheduler)
    elif db and not stack:
        from duebell.runtime.local import open_context

        with open_context(db) as ctx:
            yield "http://127.0.0.1:8080", ctx
    else:
        raise Invalid("--stack: give either --stack NAME for AWS, or --db FILE for duebell serve")
