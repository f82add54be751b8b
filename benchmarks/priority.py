"""How late jobs start on one queue of `duebell serve`, while another has a long backlog."""

import time
from datetime import UTC, datetime, timedelta

from benchmarks.harness import Server, machine, serve, spread
from duebell import App, Run

BACKLOG = 5000
SLOTS = 32
SLOW_SECONDS = 1
PROBES = 200
# No divisor of a second, so that probes fall at every point of the slow jobs' cycle.
PROBE_EVERY = timedelta(milliseconds=47)
TARGET_SECONDS = 0.1

app = App()


@app.task("slow", queue="bulk")
def slow(payload: None, run: Run) -> None:
    time.sleep(SLOW_SECONDS)


@app.task("probe", queue="urgent")
def probe(payload: None, run: Run) -> float:
    return time.time() - run.scheduled_for.timestamp()


def lateness(server: Server) -> list[float]:
    first = datetime.now(UTC) + timedelta(seconds=2)
    times = [first + n * PROBE_EVERY for n in range(PROBES)]
    ids = server.submit(
        [{"task": "probe", "queue": "urgent", "run_at": at.isoformat()} for at in times]
    )
    time.sleep(max(times[-1].timestamp() - time.time(), 0))
    return [server.result(id) for id in ids]


def main() -> None:
    with serve("benchmarks.priority:app", "--concurrency", str(SLOTS)) as server:
        idle = lateness(server)
        # With enough to spare that the backlog is still whole when the last probe starts.
        ids = server.submit([{"task": "slow", "queue": "bulk"}] * (BACKLOG + 30 * SLOTS))
        loaded = lateness(server)
        if server.request("GET", f"/v1/jobs/{ids[-BACKLOG]}")["state"] != "queued":
            raise RuntimeError(f"The backlog fell below {BACKLOG} jobs")
    verdict = "met" if max(loaded) <= TARGET_SECONDS else "MISSED"
    print(f"Lateness of {PROBES} jobs on another queue ({machine()})")
    print(f"  no backlog     {spread(idle)}")
    print(f"  {BACKLOG} waiting   {spread(loaded)}")
    print(f"  target of {TARGET_SECONDS * 1000:.0f} ms {verdict}")


if __name__ == "__main__":
    main()
