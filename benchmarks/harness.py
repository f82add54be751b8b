"""What every benchmark needs: a real server, and a way to state a result."""

import json
import math
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, TypeVar

from duebell.model.bounds import BATCH_SIZE

T = TypeVar("T")

ROOT = Path(__file__).parents[1]
PATIENCE = 120


@dataclass(frozen=True)
class Server:
    port: int

    def request(self, method: str, path: str, body: object = None) -> Any:
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
            connection.request(method, path, None if body is None else json.dumps(body))
            response = connection.getresponse()
            answer = json.load(response)
        if response.status >= 400:
            raise RuntimeError(f"{method} {path}: {answer}")
        return answer

    def submit(self, jobs: Sequence[Mapping[str, object]]) -> list[str]:
        """Returns the ids."""
        ids = []
        for first in range(0, len(jobs), BATCH_SIZE):
            batch = {"jobs": jobs[first : first + BATCH_SIZE]}
            for item in self.request("POST", "/v1/jobs/batch", batch)["items"]:
                if "job" not in item:
                    raise RuntimeError(f"A job was refused: {item}")
                ids.append(item["job"]["id"])
        return ids

    def result(self, id: str) -> Any:
        """Waits for the job to succeed."""
        path = f"/v1/jobs/{id}"
        wait_for(lambda: self.request("GET", path)["state"] == "succeeded", f"job {id}")
        return self.request("GET", path)["result"]


@contextmanager
def serve(app: str, *options: str) -> Iterator[Server]:
    """`duebell serve` in its own process, on a new database."""
    with tempfile.TemporaryDirectory() as directory:
        log = Path(directory, "serve.log")
        command = [sys.executable, "-m", "duebell", "serve", "--app", app, "--port", "0"]
        command += ["--db", f"{directory}/duebell.db", *options]
        with log.open("w") as output:
            process = subprocess.Popen(command, cwd=ROOT, stdout=output, stderr=output)

        def port() -> int | None:
            if process.poll() is not None:
                raise RuntimeError(f"The server ended:\n{log.read_text()}")
            match = re.search(r"listening on \S+:(\d+)\n", log.read_text())
            return int(match[1]) if match else None

        try:
            yield Server(wait_for(port, "the server"))
        finally:
            process.kill()
            process.wait()


def wait_for(check: Callable[[], T | None], what: str) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (value := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Gave up waiting for {what}")
        time.sleep(0.05)
    return value


def spread(seconds: Sequence[float]) -> str:
    ordered = sorted(seconds)
    shares = {"median": 0.5, "p99": 0.99, "worst": 1}
    return ", ".join(
        f"{name} {ordered[math.ceil(share * len(ordered)) - 1] * 1000:.1f} ms"
        for name, share in shares.items()
    )


def machine() -> str:
    return (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"load {os.getloadavg()[0]:.1f}, Python {platform.python_version()}"
    )
