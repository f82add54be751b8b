"""A timeout really stops the work."""

from contextlib import suppress

import psutil
import pytest

from tests.support.server import wait_for

ONCE = {"attempts": 1}


@pytest.mark.parametrize("task", ["command", "background", "async_command"])
def test_a_command_is_killed_before_the_next_one_on_its_limit_starts(rough, task):
    with rough() as server:
        options = {"timeout": 0.5, "limit": {"key": "k", "concurrency": 1}}
        id = server.submit(task, retry={"attempts": 2, "backoff": 0}, **options)
        [first, _] = wait_for(lambda: len(pids := server.commands()) == 2 and pids, "the retry")
        assert server.running([first]) == []
        assert [outcome for outcome, _ in server.attempts(id, "dead")] == ["timed_out"] * 2
        assert server.running(server.commands()) == []


def test_a_stuck_attempt_keeps_its_slot_until_its_neighbour_has_ended(rough, tmp_path):
    with rough() as server:
        neighbour = server.submit("gate", payload="open")
        limit = {"key": "k", "concurrency": 1}
        stuck = server.submit("recv", timeout=0.3, retry=ONCE, limit=limit)
        wait_for(lambda: len(server.notes("start")) == 2, "both to start")
        behind = server.submit("gate", limit=limit)
        server.wait_for_log("is being replaced")

        fresh_pid = server.wait_for_state(server.submit("gate"), "succeeded")["result"]
        assert (server.job(stuck)["state"], server.job(behind)["state"]) == ("running", "waiting")
        (tmp_path / "open").touch()
        assert server.wait_for_state(neighbour, "succeeded")["result"] != fresh_pid
        assert server.attempts(stuck, "dead") == [
            ("timed_out", "Timed out after 0.3s. It would not stop, so its process was killed")
        ]
        assert server.attempts(behind, "succeeded") == [("succeeded", None)]


def test_hundreds_of_blocked_jobs_are_bounded_and_reported(rough):
    with rough() as server:
        jobs = [{"task": "recv", "timeout": 0.3, "retry": ONCE}] * 300
        server.request("POST", "/v1/jobs/batch", {"jobs": jobs})
        most_threads = 0

        def second_wave_has_started():
            nonlocal most_threads
            threads = 0
            for process in server.descendants():
                with suppress(psutil.Error):
                    threads += process.num_threads()
            most_threads = max(most_threads, threads)
            return len(server.notes("start")) > 60

        wait_for(second_wave_has_started, "the blocked processes to be replaced")
        # Each of the 32 slots has its handler's thread, and one that tries to stop it.
        assert most_threads < 80
        stuck = wait_for(lambda: server.problems().get("handler_stuck"), "the report")
        assert "task recv" in stuck["message"]


def test_while_the_gil_is_held_the_api_responds_and_a_neighbour_loses_one_attempt(rough, tmp_path):
    with rough() as server:
        retry = {"attempts": 2, "backoff": 0}
        neighbour = server.submit("gate", payload="open", timeout=2, retry=retry)
        wait_for(lambda: server.notes("start"), "the neighbour to start")
        hog = server.submit("gil", payload=60, timeout=1, retry=ONCE)
        wait_for(lambda: len(server.notes("start")) == 2, "the GIL to be held")
        (tmp_path / "open").touch()
        assert server.job(hog)["state"] == "running"
        assert server.attempts(hog, "dead")[0][0] == "timed_out"
        assert server.attempts(neighbour, "succeeded")[-1] == ("succeeded", None)
