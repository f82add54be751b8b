"""The app that test servers run. Files in the server's directory are its signals."""

import asyncio
import time
from pathlib import Path
from typing import Any

from duebell import App, Run

app = App()


@app.task("clock")
def clock(payload: None, run: Run) -> float:
    return time.time()


@app.task("echo")
def echo(payload: Any, run: Run) -> Any:
    return payload


@app.task("gate")
def gate(name: str, run: Run) -> int:
    """Runs until the named file exists."""
    Path(f"{run.job_id}.started").touch()
    while not Path(name).exists():
        time.sleep(0.01)
    return run.attempt


@app.task("stubborn")
def stubborn(name: str, run: Run) -> str:
    """Like `gate`, but returns a result even when it is interrupted."""
    try:
        while not Path(name).exists():
            time.sleep(0.01)
    except BaseException:
        pass
    Path(f"{run.job_id}.returned").touch()
    return "late"


@app.task("stubborn_async")
async def stubborn_async(name: str, run: Run) -> str:
    try:
        while not Path(name).exists():
            await asyncio.sleep(0.01)
    except BaseException:
        pass
    Path(f"{run.job_id}.returned").touch()
    return "late"
