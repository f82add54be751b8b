"""`duebell worker`."""

import signal
import threading
import zoneinfo
from contextlib import ExitStack, closing, suppress
from typing import Annotated

import typer

from duebell.base import bounds
from duebell.base.errors import Invalid
from duebell.base.log import log
from duebell.base.request_body import load_body
from duebell.base.time import SECOND
from duebell.cli.commands.handler_options import SOLO_PROCESSES, Processes, Quiet, SoloProcesses
from duebell.cli.connect import Scheduler, Stack
from duebell.cli.output.text import log_to_terminal
from duebell.runtime.aws.settings import Settings
from duebell.runtime.load_app import default_name


def worker(
    app: Annotated[str, typer.Argument(metavar="MODULE:APP", hidden=True)],
    queue: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Repeat it, most urgent first. Default: DUEBELL_QUEUE."),
    ] = None,
    stack: Stack = None,
    scheduler: Scheduler = None,
    concurrency: Annotated[int, typer.Option(metavar="N", min=1, help="Jobs at once.")] = 8,
    timeout: Annotated[
        int,
        typer.Option(
            metavar="N",
            min=1,
            max=bounds.TIMEOUT // SECOND,
            help="Seconds for a task that sets none.",
        ),
    ] = 3600,
    grace: Annotated[
        int, typer.Option(metavar="N", min=0, help="Seconds for jobs to end on SIGTERM.")
    ] = 3600,
    name: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Default: host name and process id.")
    ] = None,
    sync: Annotated[bool, typer.Option("--sync", help="First store the app's schedules.")] = False,
    processes: Processes = 1,
    solo_processes: SoloProcesses = SOLO_PROCESSES,
    quiet: Quiet = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Write JSON logs and CloudWatch metrics to stdout.")
    ] = False,
) -> None:
    """Run jobs from a deployment's queues, for as long as they take.

    It needs AWS credentials, and either --stack or the variables that `add_worker_queue` gives.
    """
    from duebell.backends.aws.clients import AWS_ERRORS
    from duebell.runtime.aws.connect import connect, log_as_json
    from duebell.runtime.aws.stack_outputs import find_worker_settings
    from duebell.runtime.aws.worker import choose_queues, worker_node
    from duebell.runtime.execution.dispatcher import Pool
    from duebell.runtime.processes.executor import ProcessExecutor
    from duebell.runtime.processes.process import HandlerOptions
    from duebell.runtime.sync_schedules import sync_declared
    from duebell.runtime.telemetry.cloudwatch import Metrics

    settings = find_worker_settings(stack, scheduler) if stack else Settings.from_environment()
    queues = choose_queues(settings, queue or [])
    # Time zones come from tzdata alone, as in the deployment's functions.
    zoneinfo.reset_tzpath([])
    metrics = Metrics(settings.name) if as_json else None
    if as_json:
        log_as_json(settings.name, quiet)
    else:
        log_to_terminal(quiet)
    try:
        ctx = connect(settings, metrics)
    except AWS_ERRORS as error:
        raise Invalid(f"AWS: {error}") from None
    options = HandlerOptions(app, processes, solo_processes, quiet, {"PYTHONTZPATH": ""})
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as running:
        executor = running.enter_context(closing(ProcessExecutor(ctx, options)))
        executor.load()
        if sync:
            # The queue in the owner's name tells this app from a deployed one of the same name,
            # whose schedules the sync would otherwise delete.
            owner = executor.app.owner(f"{default_name(app)}@{(queue or [settings.queue])[0]}")
            sync_declared(ctx, owner, load_body(executor.app.schedules))
        if metrics:
            running.enter_context(metrics.flushed_regularly())
        node = worker_node(
            ctx, settings, executor, Pool(tuple(queues), concurrency), timeout * SECOND
        )
        running.enter_context(node.running(grace * SECOND, name))
        names = ", ".join(queues)
        greeting = f"Working for {settings.name} on {names}, {concurrency} at once"
        if as_json:
            log.info(greeting)
        else:
            print(greeting, flush=True)
        threading.Event().wait()
