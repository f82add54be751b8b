"""What the commands print. Users' text is never read as markup or as terminal escapes."""

import logging
import sys
from typing import Annotated

import msgspec
import typer

from duebell.model import jsontext
from duebell.model.text import printable

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]


def show_json(value: object) -> None:
    print(msgspec.json.format(jsontext.dump(value)).decode())


def show_error(detail: str) -> None:
    for line in detail.split("\n"):
        print(f"error: {printable(line)}", file=sys.stderr)


def log_to_terminal(quiet: bool) -> None:
    logging.basicConfig(format="%(asctime)s.%(msecs)03d %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("duebell").setLevel(logging.WARNING if quiet else logging.INFO)
