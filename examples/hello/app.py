"""The app behind `make run` and `cdk deploy`. It runs nothing until it is sent a job."""

import time
from dataclasses import dataclass

from duebell import App, Run

app = App()


@dataclass
class Greeting:
    name: str = "world"


@app.task("hello")
def hello(greeting: Greeting, run: Run) -> dict[str, object]:
    late_ms = round((time.time() - run.scheduled_for.timestamp()) * 1000, 1)
    print(f"Hello, {greeting.name!r}! ({late_ms} ms after the due time)", flush=True)
    return {"greeting": f"Hello, {greeting.name}!", "late_ms": late_ms}


@dataclass
class Outage:
    fail_until: float
    """Epoch seconds."""


@app.task("flaky")
def flaky(outage: Outage, run: Run) -> str:
    """For trying out retries, the dead-letter queue and replay."""
    if time.time() < outage.fail_until:
        raise ConnectionError("the upstream service is down")
    return f"worked on attempt {run.attempt}"
