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
from duebell.base.time import SECOND
from duebell.cli.output.text import log_to_terminal
from duebell.model.job_spec import DEFAULT_QUEUE
from duebell.runtime.load_app import default_name, load_app
from duebell.sdk.app import App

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
    quiet: Annotated[bool, typer.Option("--quiet", help="Log only what goes wrong.")] = False,
) -> None:
    """Run the whole scheduler on this machine, on SQLite."""
    # Imported here, so that the other commands start quickly.
    from duebell.api.app import Api
    from duebell.runtime.server.asgi import listen, serve_http
    from duebell.runtime.server.node import run_scheduler
    from duebell.targets.webhook.address_policy import parse_networks

    networks = parse_networks("--allow-network", allow_network or [])
    tasks = load_app(app) if app else App()
    owner = tasks.owner(default_name(app)) if app else None
    log_to_terminal(quiet)
    slots = dict.fromkeys(sorted({DEFAULT_QUEUE, *tasks.queues}), concurrency)
    slots |= dict(_read_queue(option, concurrency) for option in queue or [])
    keyed = needs_keys(host, require_keys)
    sys.setswitchinterval(_SWITCH_INTERVAL)
    # uvicorn raises the signal again when it has stopped, and jobs still need their grace.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        listen(host, port) as listener,
        run_scheduler(db, tasks, slots, grace * SECOND, owner, networks) as ctx,
    ):
        api = Api(ctx, require_keys=keyed)
        address = f"[{host}]" if ":" in host else host
        print(f"Duebell is listening on http://{address}:{listener.getsockname()[1]}")
        print(f"  database  {db}")
        print(f"  tasks     {', '.join(sorted(tasks.tasks)) or 'none; pass --app MODULE:APP'}")
        print(f"  queues    {', '.join(f'{name} ({n} at once)' for name, n in slots.items())}")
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
