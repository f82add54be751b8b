import json
import os
import shlex
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from duebell import Invalid
from duebell.cli.output.times import read_time
from tests.support.server import DUEBELL

HOSTILE = "\x1b[2J\x9b31m\u202e[bold]loud[/bold] [/nothing]"


def die(deployment, message, **fields):
    id = deployment.submit("fail", payload=message, **fields)
    deployment.wait_for_state(id, "dead")
    return id


def test_a_job_is_created_moved_and_cancelled(duebell, deployment, name):
    done = duebell(f"jobs create echo --in 2h --id {name} --group {name} --attempts 2")
    assert done.out.startswith(f"{name}  scheduled, due ")
    assert done.err == f"Deployment: {deployment.url}\n"
    moved = duebell(f"jobs move {name} --at '2100-01-01 09:00' --timezone Asia/Tokyo --json").json
    assert (moved["run_at"], moved["retry"]["attempts"]) == ("2100-01-01T00:00:00Z", 2)
    assert "would be cancelled" in duebell(f"jobs cancel {name} --dry-run").out
    assert deployment.job(name)["state"] == "scheduled"
    duebell(f"jobs cancel {name}")
    [job] = duebell(f"jobs list --group {name} --json").json["items"]
    assert job == deployment.job(name)


def test_payload_numbers_keep_every_digit(duebell, deployment, name):
    numbers = f"[9007199254740993,1.10,0.1234567890123456789012345678901,{'7' * 5000}]"
    duebell(f"jobs create echo --in 1d --id {name} --payload {numbers}")
    assert numbers in deployment.request("GET", f"/v1/jobs/{name}").text
    for line in f"jobs show {name}", f"jobs show {name} --json":
        assert numbers in "".join(duebell(line).out.split())


def test_escapes_and_markup_stay_text(duebell, deployment, name):
    group = f"[bold]{name}"
    id = die(deployment, HOSTILE, group=group)
    listing = f"jobs list --group {group}"
    for line in f"jobs show {id}", f"jobs show {id} --json", listing, "jobs dead":
        shown = duebell(line).out
        assert "[bold]loud[/bold] [/nothing]" in shown
        assert shown.replace("\n", "").isprintable()
    assert duebell(f"jobs show {id} --json").json["payload"] == HOSTILE
    rejected = duebell(f"jobs cancel {shlex.quote(HOSTILE)}", code=1).err
    assert "[bold]loud" in rejected
    assert rejected.replace("\n", "").isprintable()


def test_a_narrow_terminal_cuts_the_error_and_never_the_id(duebell, deployment, name, monkeypatch):
    id = die(deployment, "long " * 50, id=name * 10, group=name)
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    _, row = duebell(f"jobs list --group {name}").out.splitlines()
    assert row.startswith(f"{id}  dead")
    assert row.endswith("…")


def test_a_list_says_when_there_is_more(duebell, deployment, name):
    for _ in range(3):
        deployment.submit("echo", group=name, delay="1d")
    done = duebell(f"jobs list --group {name} --limit 2 --json")
    assert (len(done.json["items"]), done.json["more"]) == (2, True)
    assert not duebell(f"jobs list --group {name} --limit 0 --json").json["more"]


def test_a_bulk_replay_needs_consent_and_takes_only_matches(duebell, deployment, name):
    wanted, other = die(deployment, f"{name} refused"), die(deployment, "something else")
    command = f"jobs retry --task fail --error {name} --since 2h"
    assert duebell(f"{command} --dry-run --json").json["ids"] == [wanted]
    assert "--yes: is needed to replay 1 dead job" in duebell(command, code=1).err
    assert deployment.url in duebell(command, code=1, typed="\n").err.splitlines()[1]
    assert duebell(f"{command} --until 1h --yes --json").json["matched"] == 0
    assert deployment.job(wanted)["replays"] == 0
    assert "Replayed 1 of 1" in duebell(command, typed="y\n").out
    assert [deployment.job(id)["replays"] for id in (wanted, other)] == [1, 0]


def test_a_bulk_cancel_goes_past_one_part(duebell, deployment, name):
    for count in 500, 1:
        jobs = [{"task": name, "delay": "1d"}] * count
        deployment.request("POST", "/v1/jobs/batch", {"jobs": jobs})
    assert duebell(f"jobs cancel --task {name} --yes --json").json["changed"] == 501


@pytest.mark.parametrize("scope", ["", "some-id --task echo", "--task ''"])
def test_a_change_with_no_clear_scope_is_rejected(duebell, scope):
    duebell(f"jobs cancel {scope} --yes", code=1)


def test_one_bad_id_fails_the_command_and_spares_the_rest(duebell, deployment):
    id = deployment.submit("echo", delay="1d")
    done = duebell(f"jobs cancel missing {id} --json", code=1).json
    assert [job["state"] for job in done["items"]] == ["cancelled"]
    assert [(f["id"], f["error"]["status"]) for f in done["failures"]] == [("missing", 404)]


@pytest.mark.parametrize(
    ("line", "code", "status"),
    [("show missing", 1, 404), ("create echo --payload {a}", 1, 422), ("list --nope", 2, 422)],
)
def test_errors_are_json_too(duebell, line, code, status):
    assert duebell(f"jobs {line} --json", code=code).json["error"]["status"] == status


def test_a_closed_pipe_is_quiet(duebell, deployment):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*DUEBELL, "jobs", "list", "--json", "--limit", "0", "--group", "none"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True, timeout=30)
    os.close(writer)
    assert done.stderr == f"Deployment: {deployment.url}\n"


def test_a_payload_file_may_have_a_bom(duebell, tmp_path):
    (tmp_path / "p.json").write_text(json.dumps({"a": 1}), encoding="utf-8-sig")
    assert duebell("jobs create echo --payload @p.json --json").json["payload"] == {"a": 1}


@pytest.mark.parametrize(
    ("text", "hours"), [("2h", -2), ("2 hours ago", -2), ("+1d", 24), ("in 3h", 3), ("now", 0)]
)
def test_a_time_may_be_relative(text, hours):
    before = datetime.now(UTC)
    assert before <= read_time("--since", text, None) - timedelta(hours=hours) <= datetime.now(UTC)


@pytest.mark.parametrize(
    "text", ["2027-03-01T09:00Z", "20270301T0900Z", "2027-03-01 10:00+01:00", "1803891600"]
)
def test_a_time_may_be_absolute(text):
    assert read_time("--since", text, None) == datetime(2027, 3, 1, 9, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "cause"), [("30", "no unit"), ("2027-03-01", "--timezone"), ("1 month", "no fixed")]
)
def test_an_unclear_time_is_rejected(text, cause):
    with pytest.raises(Invalid, match=f"^--since: .*{cause}"):
        read_time("--since", text, None)
