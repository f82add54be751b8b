"""Bounds how long a job waits, on a limit or a pause, when nothing keeps it waiting any more."""

from collections import defaultdict


class Waits:
    """Times are the world's, not those that a process writes in a row."""

    def __init__(self):
        self._waiting = defaultdict(dict)
        """For each limit and pause, its jobs and when each joined, oldest first."""
        self._free_from = {}
        """When each limit or pause last began to allow a start. None while it allows none."""
        self._running = defaultdict(set)
        self._starts = defaultdict(list)

    def longest(self, now):
        """The longest needless wait that is going on, and the id of its job."""
        waits = [(0, None)]
        for holder, jobs in self._waiting.items():
            if jobs and (free_from := self._free_from.get(holder, 0)) is not None:
                id, joined_at = next(iter(jobs.items()))
                waits.append((now - max(joined_at, free_from), id))
        return max(waits, key=lambda wait: wait[0])

    def on_job(self, now, before, after):
        id, left, joined = after["id"], _holder(before), _holder(after)
        if left != joined:
            if left:
                del self._waiting[left][id]
            if joined:
                self._waiting[joined][id] = now
        if ("lease" in before) != ("lease" in after) and (limit := after["spec"].get("limit")):
            self._on_start_or_end(now, id, limit, started="lease" in after)

    def on_pause(self, now, pause):
        holder = "pause", pause["id"]
        if "paused_at" in pause:
            self._free_from[holder] = None
        elif self._free_from.get(holder) is None:
            self._free_from[holder] = now

    def _on_start_or_end(self, now, id, limit, started):
        holder = "limit", limit["key"]
        running, starts = self._running[holder], self._starts[holder]
        if started:
            running.add(id)
            starts.append(now)
        else:
            running.remove(id)
        if len(running) >= limit.get("concurrency", len(running) + 1):
            self._free_from[holder] = None
        elif started or self._free_from[holder] is None:
            # A start shows that the wait list moves, so the wait is counted afresh.
            rate = limit.get("rate", len(starts) + 1)
            opens_at = starts[-rate] + limit["per"] if len(starts) >= rate else 0
            self._free_from[holder] = max(now, opens_at)


def _holder(job):
    match job.get("hold"):
        case "limit":
            return "limit", job["spec"]["limit"]["key"]
        case "queue_paused":
            return "pause", job["spec"].get("queue", "default")
    return None
