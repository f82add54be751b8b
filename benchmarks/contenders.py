"""Duebell and its peers behind one interface, so that each gets the same workload."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from benchmarks.harness import ROOT, Server, iso, scratch, serve, timed, wait_for
from benchmarks.notes import NOTES_VARIABLE, Notes
from duebell.backends.sqlite import SqliteStore
from duebell.backends.store import Index, Range
from duebell.model.record import Lane

T = TypeVar("T")

DUEBELL, APSCHEDULER, HUEY, CELERY = "Duebell", "APScheduler", "huey", "Celery"
PEERS = (APSCHEDULER, HUEY, CELERY)

_PEER_PYTHON = ROOT / ".tools/bench/bin/python"
_UNFINISHED = [Range(lane) for lane in (Lane.SCHEDULED, Lane.ACTIVE, Lane.AFTER_COMMIT)]


@dataclass(frozen=True)
class Contender:
    notes: Notes
    create: Callable[[Sequence[float]], float]
    """Makes a job for each due time, and returns the seconds that this took."""
    committed: Callable[[], bool] = lambda: True
    """A peer is not asked, so its time ends with its last handler, which favours it."""

    def finish(self, count: int) -> None:
        wait_for(lambda: self.notes.count() >= count, f"{count} jobs to run")
        wait_for(self.committed, "the last finish to be committed", every=0.001)


class NotInstalled(Exception):
    pass


@contextmanager
def start(name: str) -> Iterator[Contender]:
    with ExitStack() as stack:
        contender = on(stack.enter_context(serve())) if name == DUEBELL else _peer(name)
        yield stack.enter_context(contender)


def unless_broken(name: str, work: Callable[[], T]) -> T | None:
    """A peer that cannot run must not cost Duebell its row."""
    try:
        return work()
    except NotInstalled as error:
        print(f"{name} was not run: {error}", file=sys.stderr)
    except Exception:
        print(f"{name} failed:\n{traceback.format_exc()}", file=sys.stderr)
    return None


@contextmanager
def on(server: Server) -> Iterator[Contender]:
    def create(dues: Sequence[float]) -> float:
        return timed(lambda: server.submit([{"task": "note", "run_at": iso(x)} for x in dues]))

    # A second connection sees a write only once it is committed.
    with closing(SqliteStore(server.database, busy_seconds=30)) as store:
        yield _warmed(
            Contender(
                server.notes, create, lambda: not store.page(Index.LANE, _UNFINISHED, limit=1)
            )
        )


@contextmanager
def _peer(name: str) -> Iterator[Contender]:
    if not _PEER_PYTHON.exists():
        raise NotInstalled("the peers are not installed; use `make bench`")
    with ExitStack() as stack:
        directory = stack.enter_context(scratch())
        notes, log = Notes(directory), directory / "peer.log"
        storage = stack.enter_context(_redis(directory)) if name == CELERY else directory / "db"
        process = stack.enter_context(
            subprocess.Popen(
                [_PEER_PYTHON, "-m", f"benchmarks.peers.with_{name.lower()}"],
                cwd=ROOT,
                env=os.environ | {NOTES_VARIABLE: str(notes.path), "BENCH_STORAGE": str(storage)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stack.enter_context(log.open("w")),
                text=True,
                start_new_session=True,
            )
        )
        stack.callback(_end_group, process.pid)

        def create(dues: Sequence[float]) -> float:
            assert process.stdout is not None
            print(json.dumps(dues), file=process.stdin, flush=True)
            if not (response := process.stdout.readline()):
                raise RuntimeError(f"{name} ended:\n{log.read_text()}")
            return float(response)

        yield _warmed(Contender(notes, create))


def _warmed(contender: Contender) -> Contender:
    contender.create([time.time() + 0.1] * 4)
    contender.finish(4)
    contender.notes.clear()
    return contender


def _end_group(leader: int) -> None:
    # The group includes the peer's workers.
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


@contextmanager
def _redis(directory: Path) -> Iterator[str]:
    """With no disk writes, which is its fastest."""
    if (program := shutil.which("redis-server")) is None:
        raise NotInstalled("redis-server is not on PATH")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    log = directory / "redis.log"
    command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with log.open("w") as output, subprocess.Popen(command, cwd=directory, stdout=output) as redis:

        def ready() -> bool:
            if redis.poll() is not None:
                raise RuntimeError(f"Redis ended:\n{log.read_text()}")
            return "ready to accept connections" in log.read_text().lower()

        try:
            wait_for(ready, "Redis")
            yield f"redis://127.0.0.1:{port}/0"
        finally:
            redis.kill()
