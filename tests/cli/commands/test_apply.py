import json
from pathlib import Path

import pytest

from duebell import Invalid
from duebell.base import jsontext
from duebell.cli.schedules.file import ScheduleFile
from tests.support.server import Server, run_duebell

EXAMPLE = Path(__file__).parents[3] / "examples" / "schedules.yaml"
ONE = "- id: a\n  cron: 0 9 * * *\n  job:\n    task: hello\n"
NUMBERS = "[9007199254740993,1.10,1e400,0.1234567890123456789012345678901]"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, name="s.yaml", owner=None):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return ScheduleFile(Path(name), owner)

    return read


@pytest.fixture
def rejection(read):
    def rejection(*arguments):
        with pytest.raises(Invalid) as caught:
            read(*arguments)
        return caught.value.detail

    return rejection


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("serve")) as server:
        yield server


@pytest.fixture
def apply(server, tmp_path, monkeypatch):
    monkeypatch.setenv("DUEBELL_URL", server.url)

    def apply(name, text, *options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return run_duebell(tmp_path, "apply", name, *options)

    return apply


def payload(file):
    return jsontext.dump(file.schedules[0]["job"]["payload"]).decode()


def test_the_example_is_checked_with_no_server(tmp_path):
    done = run_duebell(tmp_path, "apply", str(EXAMPLE), "--check", "--json")

    assert done.returncode == 0, done.stderr
    checked = json.loads(done.stdout)
    assert checked["owner"] == "file:examples"
    assert [item["id"] for item in checked["items"]] == ["good-morning", "heartbeat"]


def test_the_owner_is_the_option_else_the_files_else_its_name(read):
    named = "owner: ops\nschedules: []"

    assert read(named, owner="mine").owner == read(named, owner="file:mine").owner == "file:mine"
    assert read(named).owner == "file:ops"
    assert read("[]", "nightly.yml").owner == "file:nightly"


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        (NUMBERS, NUMBERS),
        ("[2027-03-01, 2027-03-01 09:00:00]", '["2027-03-01","2027-03-01 09:00:00"]'),
        ("['010', \"no\", !!str 12, 1.2.3]", '["010","no","12","1.2.3"]'),
        ("{on: true, 010: ~}", '{"on":true,"010":null}'),
    ],
)
def test_a_payload_is_sent_as_written(read, written, sent):
    assert payload(read(f"{ONE}    payload: {written}")) == sent


@pytest.mark.parametrize("word", ["010", "1:30", "0x1F", "1_000", "+47", ".5", ".inf", "NO", "on"])
def test_a_word_that_yaml_readers_disagree_on_is_rejected(rejection, word):
    assert rejection(f"{ONE}    payload: {word}").startswith(
        f"s.yaml:5: [0].job.payload: YAML readers disagree on {word}; quote it"
    )


def test_norway_and_local_times_need_no_quotes(read):
    more = "  calendar: {holidays: NO}\n  timezone: Europe/Oslo\n  start_at: 2027-03-01 09:00:00"
    (schedule,) = read(ONE + more).schedules

    assert schedule["calendar"] == {"holidays": "NO"}
    assert schedule["start_at"] == "2027-03-01 09:00:00"


def test_schedules_can_share_fields_through_an_anchor(read):
    file = read("- &base {id: a, every: 1h, job: {task: hello}}\n- {<<: *base, id: b}")

    assert file.schedules[1] == {"id": "b", "every": "1h", "job": {"task": "hello"}}


def test_a_file_from_windows_reads_the_same(read):
    assert read("\ufeff" + ONE.replace("\n", "\r\n")).schedules == read(ONE).schedules


def test_json_may_have_tabs_and_escaped_emoji(read):
    job = f'{{"task": "hello", "payload": ["\\ud83d\\udd14 \\"]", {NUMBERS}]}}'
    file = read(f'\ufeff[\r\n\t{{"id":\t"a", "every": 60, "job": {job}}}\r\n]', "s.json")

    assert payload(file) == f'["\U0001f514 \\"]",{NUMBERS}]'


@pytest.mark.parametrize(
    ("name", "content", "start"),
    [
        ("s.yaml", "- id: a\n  cron: */5 * * * *", ":2: cron: needs quotes"),
        ("s.yaml", "- id: a\n  cron: * * * * *", ":2: cron: needs quotes"),
        ("s.yaml", "- id: a\n  cron: @daily", ":2: cron: needs quotes"),
        ("s.yaml", ONE + "  cron: 0 8 * * *", ":5: [0].cron: is given twice; see line 2"),
        ("s.yaml", ONE + "  jitter: 1:30", ":5: [0].jitter: YAML readers disagree"),
        ("s.yaml", ONE + "    payload: {sum: 1,5}", ':5: [0].job.payload: "5" has no value'),
        ("s.yaml", ONE + "    payload: !Ref x", ':5: [0].job.payload: the tag "!Ref"'),
        ("s.yaml", ONE + "---\n" + ONE, ":5: expected a single document"),
        ("s.yaml", "owner:\xa0ops\nschedules: []", ":1: has a no-break space"),
        ("s.yaml", ONE + "    payload:\n      a:\xa01", ":6: [0].job.payload: has a no-break"),
        ("s.yaml", "&a [*a]", ": is nested too deeply"),
        ("s.yaml", "# nothing\n", ": has no list of schedules"),
        ("s.yaml", "schedules:\n", ":1: schedules: must be a valid list"),
        ("s.yaml", "\n# Åse".encode("cp1252"), ":2: is not UTF-8"),
        ("s.json", "", ": has no list of schedules"),
        ("s.json", "[\n{},\n,]", ":3: is not JSON"),
        ("s.json", "[\nNaN]", ": is not JSON: NaN"),
        ("s.json", '{"schedules": [],\n"schedules": []}', ": schedules: is given twice"),
        ("s.json", '[{"id": "a", "every": "often", "job": {"task": "t"}}]', ": [0].every: "),
        ("s.json", '[{"id": "a", "every": 1, "job": {"task": "\\ud800"}}]', ": has half of a"),
    ],
)
def test_an_error_names_the_place_and_the_cause(rejection, name, content, start):
    assert rejection(content, name).startswith(name + start)


def test_every_schedules_problems_are_shown_at_once(rejection):
    text = ONE.replace("0 9", "0 25") + ONE + "  overlap: never\n- id: c\n  every: 1h\n"

    assert [line.split(": ")[:2] for line in rejection(text).split("\n")] == [
        ["s.yaml:2", "[0].cron"],
        ["s.yaml:5", "[1].id"],
        ["s.yaml:9", "[1].overlap"],
        ["s.yaml:10", "[2].job"],
    ]


def test_a_file_is_previewed_applied_changed_and_pruned(apply, server):
    def stored():
        return server.request("GET", "/v1/schedules/a")

    assert "1 to create" in apply("life.yaml", ONE, "--dry-run").stdout
    assert stored().status == 404

    assert apply("life.yaml", ONE).stdout.startswith("+ a: ")
    assert stored().json["owner"] == "file:life"
    changed = apply("life.yaml", ONE.replace("0 9", "0 8"))
    assert '    cron: "0 9 * * *" -> "0 8 * * *"\n' in changed.stdout

    stranger = apply("other.yaml", ONE)
    assert stranger.returncode == 1
    assert "other.yaml:1: [0].id: schedule a belongs to file:life" in stranger.stderr

    assert apply("life.yaml", "", "--prune").returncode == 1
    assert apply("life.yaml", "[]").stdout.startswith("? a: ")
    assert stored().status == 200

    assert apply("life.yaml", "[]", "--prune").stdout.startswith("- a: ")
    assert stored().status == 404


def test_digits_reach_the_server_and_the_json_output(apply, server):
    done = apply("n.yaml", f"{ONE.replace('id: a', 'id: n')}    payload: {NUMBERS}", "--json")

    assert NUMBERS in server.request("GET", "/v1/schedules/n").text
    assert "0.1234567890123456789012345678901\n" in done.stdout


def test_an_error_by_the_server_names_the_line(apply):
    done = apply("q.yaml", f"{ONE}    queue: nowhere")

    assert (done.returncode, done.stdout) == (1, "")
    assert '\nerror: q.yaml:5: [0].job.queue: there is no queue "nowhere"' in done.stderr


def test_an_ascii_terminal_gets_escapes(apply, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")

    done = apply("u.yaml", ONE.replace("id: a", "id: u") + "    payload: Åse")

    assert (done.returncode, "\\xc5se" in done.stdout) == (0, True)


def test_a_files_text_cannot_act_on_the_terminal(apply):
    done = apply("t.yaml", ONE.replace("id: a", "id: t") + '    payload: "\\e[2J\\x9b[red]"')

    assert "\\u001b[2J\\x9b[red]" in done.stdout
