import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

PROGRAM = """\
from dataclasses import dataclass
from duebell import App, Client, Run

@dataclass
class Invoice:
    number: int

@App().task("remind")
def remind(invoice: Invoice, run: Run) -> None: ...

remind.schedule(Invoice(42), delay="3d")
remind.schedule("42")  # wrong
remind.schedule(Invoice(42), dealy="3d")  # wrong
remind.job({"number": 42})  # wrong
Client().jobs.create("remind", then=[remind.job(Invoice(42))]).run_at.isoformat()
Client().jobs.list(state="daed")  # wrong
"""


def test_mypy_checks_a_payload_against_its_handler(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    output = subprocess.run(
        [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "program.py"],
        cwd=Path(__file__).parents[3],
        capture_output=True,
        text=True,
    ).stdout
    wrong = {n for n, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert set(map(int, re.findall(r"program\.py:(\d+): error", output))) == wrong, output
