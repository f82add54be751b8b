import io
import json
import shlex
import sys
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import pytest

from duebell.cli.main import main
from tests.support.server import Server


class Done(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(scope="session")
def deployment(tmp_path_factory):
    app = Path(__file__).with_name("tasks.py")
    directory = tmp_path_factory.mktemp("cli")
    with Server(directory, "--require-keys", "--queue", "mail", app=app) as server:
        server.key = server.create_key()
        yield server


@pytest.fixture
def duebell(deployment, capsys, monkeypatch, tmp_path):
    """Runs a command line in this process. `typed` is the answer at a terminal."""
    monkeypatch.setenv("DUEBELL_URL", deployment.url)
    monkeypatch.setenv("DUEBELL_API_KEY", deployment.key)
    monkeypatch.chdir(tmp_path)

    def run(line, *, code=0, typed=None):
        monkeypatch.setattr(sys, "stdin", io.StringIO() if typed is None else Terminal(typed))
        with pytest.raises(SystemExit) as ended:
            main(shlex.split(line))
        done = Done(ended.value.code, *capsys.readouterr())
        assert done.code == code, done
        return done

    digits = sys.get_int_max_str_digits()
    yield run
    sys.set_int_max_str_digits(digits)


@pytest.fixture
def name():
    """Keeps a test's records apart from others on the shared server."""
    return f"t{uuid4().hex[:8]}"
