"""One handler for most tests. Its payload says what to do on each call."""

from datetime import UTC, datetime
from typing import NamedTuple

from duebell import App, GiveUp, RetryAfter, Run, Snooze


class Call(NamedTuple):
    at: datetime
    run: Run
    payload: object


class Script:
    """Steps: "ok", "fail", "give up", "snooze N", "retry N". The last one repeats."""

    def __init__(self):
        self.app = App()
        self.calls = []
        self.task = self.app.task("script")(self._handle)
        self.app.task("echo")(self._echo)

    @property
    def ids(self):
        return [call.run.job_id for call in self.calls]

    @property
    def times(self):
        return [call.at for call in self.calls]

    @property
    def intended(self):
        return [call.run.scheduled_for for call in self.calls]

    def _echo(self, payload, run):
        self.calls.append(Call(datetime.now(UTC), run, payload))
        return payload

    def _handle(self, steps, run):
        earlier = sum(call.run.idempotency_key == run.idempotency_key for call in self.calls)
        self.calls.append(Call(datetime.now(UTC), run, steps))
        match (steps[min(earlier, len(steps) - 1)] if steps else "ok").split():
            case ["fail"]:
                raise RuntimeError("scripted failure")
            case ["give", "up"]:
                raise GiveUp("scripted")
            case ["snooze", delay]:
                raise Snooze(delay)
            case ["retry", delay]:
                raise RetryAfter(delay)
        return "done"
