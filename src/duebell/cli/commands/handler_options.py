"""The options that `duebell serve` and `duebell worker` share."""

from typing import Annotated

import typer

Processes = Annotated[
    int, typer.Option(metavar="N", min=1, max=64, help="Handler processes that share the slots.")
]
SoloProcesses = Annotated[
    int, typer.Option(metavar="N", min=1, help="For each queue, the most jobs that run isolated.")
]
Quiet = Annotated[bool, typer.Option("--quiet", help="Log only what goes wrong.")]

SOLO_PROCESSES = 8
