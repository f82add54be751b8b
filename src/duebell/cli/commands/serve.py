"""`duebell serve`."""

import gc
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from duebell.base.errors import Invalid
from duebell.base.net import is_loopback
from duebell.base.text import quoted
from duebell.base.time import SECOND, Duration, parse_duration
from duebell.cli.commands.handler_options import SOLO_PROCESSES, Processes, Quiet, SoloProcesses
from duebell.cli.output.text import log_to_terminal

DEFAULT_DB = Path("duebell.db")

# A busy API thread then holds up a due job by half a millisecond, not five.
_SWITCH_INTERVAL = 0.0005


def serve(
    app: Annotated[
        str | None, typer.Option(metavar="MODULE:APP", help="Your handlers, from this directory.")
    ] = None,
    db: Annotated[Path, typer.Option(metavar="FILE", help="The SQLite file.")] = DEFAULT_DB,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but loopback needs keys.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="0 picks a free one.")
    ] = 8080,
    concurrency: Annotated[
        int, typer.Option(metavar="N", min=1, help="Jobs at once, for each queue.")
    ] = 32,
    queue: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME[=N]", help="Add a queue, or set its concurrency."),
    ] = None,
    require_keys: Annotated[
        bool,
        typer.Option("--require-keys", help="Require keys on loopback too, as behind a proxy."),
    ] = False,
    allow_network: Annotated[
        list[str] | None, typer.Option(metavar="CIDR", help="Let webhooks reach a private network.")
    ] = None,
    grace: Annotated[
        int, typer.Option(metavar="N", min=0, help="Seconds for jobs to end on shutdown.")
    ] = 30,
    processes: Processes = 1,
    solo_processes: SoloProcesses = SOLO_PROCESSES,
    reload: Annotated[
        bool, typer.Option("--reload", help="Load the app again when its code changes.")
    ] = False,
    retention: Annotated[
        str | None,
        typer.Option(metavar="SPAN", help='How long a finished job is kept. Default: "30d".'),
    ] = None,
    quiet: Quiet = False,
) -> None:
    """Run the whole scheduler on this machine, on SQLite."""
    # Imported here, so that the other commands start quickly.
    from duebell.api.app import Api
    from duebell.runtime.processes.process import HandlerOptions
    from duebell.runtime.server.asgi import listen, serve_http
    from duebell.runtime.server.node import ServerOptions, run_scheduler
    from duebell.targets.webhook.address_policy import parse_networks

    if reload and not app:
        raise Invalid("--reload: there is nothing to reload; pass --app MODULE:APP")
    keyed = needs_keys(host, require_keys)
    # Cached bytecode would hide an edit that is made within a second and keeps the file's size.
    environment = {"PYTHONDONTWRITEBYTECODE": "1"} if reload else {}
    options = ServerOptions(
        database=db,
        handlers=HandlerOptions(app, processes, solo_processes, quiet, environment)
        if app
        else None,
        concurrency=concurrency,
        queues=dict(_read_queue(option, concurrency) for option in queue or []),
        grace=grace * SECOND,
        retention=None if retention is None else _read_retention(retention),
        networks=parse_networks("--allow-network", allow_network or []),
        reload=reload,
        tracebacks=not keyed,
    )
    log_to_terminal(quiet)
    sys.setswitchinterval(_SWITCH_INTERVAL)
    # uvicorn raises the signal again when it has stopped, and jobs still need their grace.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        listen(host, port) as listener,
        run_scheduler(options) as node,
    ):
        api = Api(node.ctx, require_keys=keyed)
        address = f"[{host}]" if ":" in host else host
        print(f"Duebell is listening on http://{address}:{listener.getsockname()[1]}")
        print(f"  database  {db}")
        tasks = ", ".join(node.executor.tasks()) or (
            "none" if app else "none; pass --app MODULE:APP"
        )
        slots = {pool.queues[0]: pool.slots for pool in node.dispatcher.pools}
        print(f"  tasks     {tasks}")
        queues = ", ".join(f"{name} ({slots[name]} at once)" for name in node.ctx.queues)
        print(f"  queues    {queues}")
        print(f"  keys      {f'from: duebell keys create --db {db}' if keyed else 'not needed'}")
        sys.stdout.flush()
        # A full collection would walk every imported module, and hold up due jobs meanwhile.
        gc.freeze()
        serve_http(api, listener)


def needs_keys(host: str, require_keys: bool) -> bool:
    return require_keys or not is_loopback(host)


def _read_queue(option: str, default: int) -> tuple[str, int]:
    match = re.fullmatch(r"([A-Za-z0-9_-]{1,64})(?:=([1-9][0-9]{0,3}))?", option)
    if match is None:
        raise Invalid(f"--queue: {quoted(option)} is not NAME or NAME=CONCURRENCY, such as mail=4")
    return match[1], int(match[2] or default)


def _read_retention(text: str) -> Duration:
    try:
        # As a bare number it would mean seconds, and "--retention 7" would delete the history.
        if not re.search("[a-zA-Z]", text):
            raise ValueError(f'{quoted(text)} has no unit; write a span such as "7d" or "12h"')
        if (retention := parse_duration(text)) < SECOND:
            raise ValueError("must be a second at least")
    except ValueError as error:
        raise Invalid(f"--retention: {error}") from None
    return retention
