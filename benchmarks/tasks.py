"""The app that `duebell serve` runs."""

import time

from benchmarks.notes import note
from duebell import App, Run

SLOW_SECONDS = 1

app = App()


@app.task("note")
def take_note(payload: None, run: Run) -> None:
    note(run.scheduled_for.timestamp())


@app.task("slow", queue="bulk")
def slow(payload: None, run: Run) -> None:
    time.sleep(SLOW_SECONDS)
