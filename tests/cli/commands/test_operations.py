import json
import shlex
from pathlib import Path
from unittest.mock import patch

from duebell.testing.moto.setup import create_table, fake_aws
from tests.support.server import wait_for


def test_a_paused_queue_holds_jobs_and_shows_in_the_status(duebell, deployment):
    wait_for(lambda: deployment.request("GET", "/v1/status").json["ok"], "the first sweep")
    assert "is healthy" in duebell("status").out
    duebell("queues pause mail --note '[red]SMTP is down'")
    id = deployment.submit("echo", queue="mail")
    assert deployment.wait_for_state(id, "waiting")["attempt"] == 0
    assert "Queue mail has been paused" in duebell("status", code=3).out
    assert not duebell("status --json", code=3).json["ok"]
    assert "[red]SMTP is down" in duebell("queues list").out
    duebell("queues resume mail")
    deployment.wait_for_state(id, "succeeded")
    entries = duebell("audit --target mail --since 1h --json").json["items"]
    assert [entry["action"] for entry in entries] == ["queue.resume", "queue.pause"]


def test_workers_are_listed(duebell, deployment):
    wait_for(lambda: deployment.request("GET", "/v1/workers").json["items"], "a worker")
    assert "alive" in duebell("workers").out


def test_a_schedule_is_operated(duebell, deployment, name):
    duebell(f"schedules create {name} --cron '0 2 1 1 *' --task echo")
    assert "exists" in duebell(f"schedules create {name} --every 1h --task echo", code=1).err
    assert duebell(f"schedules pause {name} --json").json["state"] == "paused"
    assert "paused" in duebell(f"schedules list --prefix {name}").out
    assert duebell(f"schedules resume {name} --json").json["state"] == "active"
    run = duebell(f"schedules trigger {name} --payload 7 --json").json["id"]
    assert deployment.wait_for_state(run, "succeeded")["result"] == 7
    wait_for(lambda: run in duebell(f"schedules show {name}").out, "the run to be listed")
    duebell(f"schedules edit {name} --cron '0 * * * *'")
    assert "3 runs would be made" in duebell(f"schedules backfill {name} --since 3h --dry-run").out
    duebell(f"schedules delete {name}")
    duebell(f"schedules show {name}", code=1)


def test_an_edit_keeps_the_rest_of_the_job(duebell, deployment, name):
    job = {"limit": {"key": "k", "concurrency": 1}, "then": [{"task": "echo", "delay": 5}]}
    body = shlex.quote(json.dumps({"job": job | {"retry": {"backoff": 3}}}))
    options = f"--every 1d --paused --jitter 5s --task echo --payload 1.10 --body {body}"
    before = duebell(f"schedules create {name} {options} --json").json
    done = duebell(f"schedules edit {name} --queue mail --attempts 2 --unset jitter --json")
    retry = before["job"]["retry"] | {"attempts": 2}
    assert done.json["job"] == before["job"] | {"queue": "mail", "retry": retry}
    assert (done.json["jitter"], done.json["paused"]) == (0, True)
    assert '"payload":1.10' in deployment.request("GET", f"/v1/schedules/{name}").text


def test_an_edit_never_overwrites_hidden_headers(duebell, deployment, name):
    body = shlex.quote(json.dumps({"job": {"url": deployment.url, "headers": {"Token": "t"}}}))
    duebell(f"schedules create {name} --every 1d --paused --body {body}")
    assert "--body" in duebell(f"schedules edit {name} --payload 1", code=1).err
    duebell(f"schedules edit {name} --every 2d")


def test_a_key_has_its_role_until_it_is_revoked(duebell, deployment, monkeypatch):
    made = duebell("keys create --role viewer --expires-in 1d --json").json
    assert (made["url"], made["role"]) == (deployment.url, "viewer")
    assert made["expires_at"] > made["created_at"]
    assert made["id"] in duebell("keys list").out
    assert made["key"] not in duebell(f"keys revoke {made['key']}", code=1).err
    monkeypatch.setenv("DUEBELL_API_KEY", made["key"])
    duebell("queues list")
    assert "needs the role admin" in duebell("queues pause mail", code=1).err
    duebell(f"keys revoke {made['id']} --db {deployment.directory / 'duebell.db'}")
    assert "DUEBELL_API_KEY: this key is revoked" in duebell("queues list", code=1).err
    monkeypatch.delenv("DUEBELL_API_KEY")
    assert "DUEBELL_API_KEY: is not set" in duebell("queues list", code=1).err


def test_a_key_from_a_file_is_an_admin_with_no_url(duebell, deployment):
    db = deployment.directory / "duebell.db"
    made = duebell(f"keys create --db {db} --json").json
    assert (made["url"], made["name"], made["role"]) == (None, "admin", "admin")
    assert "http" not in duebell(f"keys create --db {db}").out
    assert made["id"] in duebell(f"keys list --db {db}").out


def test_a_mistyped_database_is_not_created(duebell):
    assert "there is no database at typo.db" in duebell("keys create --db typo.db", code=1).err
    assert not Path("typo.db").exists()


def test_a_rotated_secret_signs_beside_the_old_one(duebell):
    [old] = duebell("webhooks secrets --json").json["items"]
    _, kept = duebell("webhooks rotate --overlap 1h --json").json["items"]
    assert kept["secret"] == old["secret"]
    assert kept["expires_at"]


def test_keys_are_managed_in_a_stacks_table(duebell):
    outputs = {"ApiUrl": "https://jobs.example/", "TableName": "jobs"}
    with fake_aws(), patch("duebell.runtime.aws.stack_outputs._read_outputs", return_value=outputs):
        create_table("jobs")
        made = duebell("keys create --stack Duebell --json").json
        duebell(f"keys revoke {made['id']} --stack Duebell")
        [key] = duebell("keys list --stack Duebell --json").json["items"]
    assert (made["url"], key["state"]) == ("https://jobs.example", "revoked")
