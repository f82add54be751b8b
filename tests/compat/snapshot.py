"""Refreshes the snapshots, unless that would record a break: make snapshots"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from duebell.cli.main import cli
from tests.compat import surface_cli, surface_openapi
from tests.compat.surface import breaks

SNAPSHOTS = Path(__file__).with_name("snapshots")


def _python():
    # Loading the CDK takes seconds, which collecting the tests should not cost.
    from tests.compat import surface_python

    return surface_python.describe()


def _line_each(paths):
    lines = (f"{json.dumps(path)}: {json.dumps(paths[path])}" for path in sorted(paths))
    return "{\n" + ",\n".join(lines) + "\n}"


class Snapshot(NamedTuple):
    file: str
    take: Callable
    flatten: Callable = dict
    write: Callable = _line_each

    def stored(self, directory=SNAPSHOTS):
        return json.loads((directory / self.file).read_text(encoding="utf-8"))

    def breaks(self, current, directory=SNAPSHOTS):
        return breaks(self.flatten(self.stored(directory)), self.flatten(current))


OPENAPI = Snapshot(
    "openapi.json",
    surface_openapi.document,
    surface_openapi.flatten,
    lambda document: json.dumps(document, indent=1, sort_keys=True),
)
PYTHON = Snapshot("python.json", _python)
CLI = Snapshot("cli.json", lambda: surface_cli.describe(cli))
ALL = (OPENAPI, PYTHON, CLI)


def refresh(snapshots=ALL, directory=SNAPSHOTS):
    taken = {snapshot: snapshot.take() for snapshot in snapshots}
    found = [
        f"{snapshot.file}: {line}"
        for snapshot, current in taken.items()
        if (directory / snapshot.file).exists()
        for line in snapshot.breaks(current, directory)
    ]
    if found:
        sys.exit("\n".join(["Nothing was written, as these would break programs:", *found]))
    directory.mkdir(exist_ok=True)
    for snapshot, current in taken.items():
        (directory / snapshot.file).write_text(snapshot.write(current) + "\n", encoding="utf-8")


if __name__ == "__main__":
    refresh()
