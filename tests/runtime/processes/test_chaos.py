"""Bad handlers of every kind, mixed with good jobs. Set CHAOS_SEEDS to try more seeds."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from random import Random
from threading import Event

import pytest

from tests.support.server import wait_for

SEEDS = range(int(os.environ.get("CHAOS_SEEDS", "1")))
SLOTS, LIMIT = 12, 3
BAD = [
    {"task": "segfault"},
    {"task": "exit"},
    {"task": "recv", "timeout": 0.5},
    {"task": "command", "timeout": 0.5},
    {"task": "pool", "payload": "never", "timeout": 0.5},
    {"task": "fork"},
    {"task": "leak"},
    {"task": "gil", "payload": 60, "timeout": 0.5},
    {"task": "gil", "payload": 1},
]


def make_jobs(random):
    good = [{"task": "nap", "payload": random.uniform(0, 0.3), "timeout": 3} for _ in range(60)]
    jobs = []
    for n, job in enumerate(good + BAD):
        job = job | {"id": f"{job['task']}-{n}-slots={SLOTS}", "delay": random.uniform(0, 6)}
        if random.random() < 0.3:
            job |= {"id": f"{job['id']}-few={LIMIT}", "limit": {"key": "few", "concurrency": LIMIT}}
        jobs.append(job | {"retry": {"attempts": 2, "backoff": 0}})
    return jobs


@pytest.mark.parametrize("seed", SEEDS)
def test_good_jobs_succeed_among_bad_ones_and_no_limit_is_exceeded(rough, seed):
    done = Event()

    def check_health():
        statuses = set()
        while not done.wait(0.05):
            statuses.add(server.request("GET", "/healthz").status)
        return statuses

    def all_ended():
        jobs = server.request("GET", "/v1/jobs?limit=1000").json["items"]
        done.wait(0.2)
        return all(job["finished_at"] for job in jobs) and jobs

    with rough("--concurrency", str(SLOTS)) as server, ThreadPoolExecutor(1) as pool:
        health = pool.submit(check_health)
        try:
            server.request("POST", "/v1/jobs/batch", {"jobs": make_jobs(Random(seed))})
            jobs = wait_for(all_ended, lambda: server.log, patience=120)
        finally:
            done.set()
        assert health.result() == {200}
        assert len(jobs) == 60 + len(BAD)
        assert [job for job in jobs if job["task"] == "nap" and job["state"] != "succeeded"] == []
        assert any(len(job["attempts"]) == 2 for job in jobs if job["task"] == "nap")
        assert server.notes("exceeded") == []
        assert server.running(server.commands()) == []

        children = [process.pid for process in server.descendants()]
        server.stop(signal.SIGKILL)
        wait_for(lambda: not server.running(children), "every child to end")
