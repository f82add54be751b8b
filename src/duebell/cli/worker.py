"""`duebell worker`."""

import signal
import threading
from contextlib import suppress
from typing import Annotated

import typer

from duebell.cli.output import log_to_terminal
from duebell.model import bounds
from duebell.model.errors import Invalid
from duebell.model.time import SECOND
from duebell.runtime.loading import load_app
from duebell.runtime.settings import Settings


def worker(
    app: Annotated[str, typer.Argument(metavar="MODULE:APP", help="Your handlers.")],
    queue: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Repeat it, most urgent first. Default: DUEBELL_QUEUE."),
    ] = None,
    concurrency: Annotated[int, typer.Option(min=1, help="Jobs at once.")] = 8,
    timeout: Annotated[
        int,
        typer.Option(
            min=1, max=bounds.TIMEOUT // SECOND, help="Seconds for a task that sets none."
        ),
    ] = 3600,
    grace: Annotated[int, typer.Option(min=0, help="Seconds for jobs to end on SIGTERM.")] = 3600,
    name: Annotated[str | None, typer.Option(help="Default: host name and process id.")] = None,
    sync: Annotated[bool, typer.Option("--sync", help="First store the app's schedules.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", help="Log only what goes wrong.")] = False,
) -> None:
    """Run jobs from a deployment's queues, for as long as they take.

    It needs AWS credentials, and the DUEBELL_* variables that `add_worker_queue` gives.
    """
    from duebell.backends.boto import AWS_ERRORS
    from duebell.runtime.aws import connect
    from duebell.runtime.declared import sync_declared
    from duebell.runtime.worker import WorkerOptions, run_worker

    settings = Settings.from_environment()
    tasks = load_app(app)
    log_to_terminal(quiet)
    try:
        ctx = connect(settings)
    except AWS_ERRORS as error:
        raise Invalid(f"AWS: {error}") from None
    if sync:
        sync_declared(ctx, tasks.owner(app.partition(":")[0]), tasks.schedules)
    options = WorkerOptions(
        queues=list(dict.fromkeys(queue or [settings.queue])),
        concurrency=concurrency,
        timeout=timeout * SECOND,
        grace=grace * SECOND,
        name=name,
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), run_worker(ctx, settings, tasks, options):
        queues = ", ".join(options.queues)
        print(f"Working for {settings.name} on {queues}, {concurrency} at once", flush=True)
        threading.Event().wait()
