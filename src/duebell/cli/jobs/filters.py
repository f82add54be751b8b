"""The options that pick jobs."""

from typing import Annotated

import typer

from duebell.model.job import Reason

_PANEL = "Filters"


def _filter(metavar: str, help: str) -> object:
    return typer.Option(metavar=metavar, help=help, rich_help_panel=_PANEL)


Task = Annotated[str | None, _filter("NAME", "Jobs of this task.")]
Queue = Annotated[str | None, _filter("NAME", "Jobs in this queue.")]
Group = Annotated[str | None, _filter("NAME", "Jobs in this group.")]
Schedule = Annotated[str | None, _filter("ID", "Runs of this schedule.")]
Why = Annotated[Reason | None, _filter("WHY", "Such as attempts_exhausted or expired.")]
Error = Annotated[str | None, _filter("TEXT", "Part of the error's text.")]
ErrorGroup = Annotated[str | None, _filter("TEXT", "An error just as `jobs dead` shows it.")]
Since = Annotated[str | None, _filter("TIME", 'Ended, or else due, since: "2h" or ISO 8601.')]
Until = Annotated[str | None, _filter("TIME", 'Likewise; "+2h" is two hours from now.')]
