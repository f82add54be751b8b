"""The database stops taking writes under a running server."""

import resource
import signal
import sqlite3
from contextlib import closing, contextmanager

import pytest

from tests.support.server import Server, wait_for


@contextmanager
def full_disk(server):
    """No file of the server's can be written past the present end of the write-ahead log."""
    if not hasattr(resource, "prlimit"):
        pytest.skip("only Linux can set a limit on another process")
    size = (server.directory / "duebell.db-wal").stat().st_size
    pid, kind = server.process.pid, resource.RLIMIT_FSIZE
    before = resource.prlimit(pid, kind)
    resource.prlimit(pid, kind, (size, before[1]))
    yield
    resource.prlimit(pid, kind, before)


@contextmanager
def locked_database(server):
    with closing(sqlite3.connect(server.directory / "duebell.db", timeout=30)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@pytest.mark.parametrize("outage", [full_disk, locked_database])
def test_an_outage_gives_503_and_then_each_acknowledged_job_runs_once(tmp_path, outage):
    with Server(tmp_path) as server:
        running = server.submit("gate", payload="open")
        wait_for((tmp_path / f"{running}.started").exists, "the gate job to start")
        waiting = server.submit("echo", delay=1)
        with outage(server):
            (tmp_path / "open").touch()
            server.wait_for_log(f"outcome of job {running} is not recorded yet")
            rejected = server.request("POST", "/v1/jobs", {"id": "refused", "task": "echo"})
            assert (rejected.status, rejected.headers["Retry-After"]) == (503, "1")
            assert server.job(running)["state"] == "running"
        acknowledged = [running, waiting, server.submit("echo")]
        for id in acknowledged:
            server.wait_for_state(id, "succeeded")
        assert "Traceback" not in server.log
        server.stop(signal.SIGKILL)
        server.start()
        assert server.request("GET", "/v1/jobs/refused").status == 404
        for id in acknowledged:
            assert [attempt["outcome"] for attempt in server.job(id)["attempts"]] == ["succeeded"]
