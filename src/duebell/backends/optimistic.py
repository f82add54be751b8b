"""A claim that reads the due rows, and takes those that no other node has taken first."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

from duebell.backends.codec import is_leased_by
from duebell.backends.columns import add_claimed
from duebell.backends.server import Change, ServerStore, Values
from duebell.backends.shared import Claim, Claimed
from duebell.backends.store import Row
from duebell.base.time import Instant
from duebell.model.job_states import State
from duebell.model.queue import QueuePause
from duebell.model.record import Lane

DUE_COLUMNS = ("key", "version", "format", "body", "due", "ticket", "task", "leasable")

_LEASED: dict[str, Any] = {"lane": Lane.ACTIVE.value, "state": State.RUNNING.value}
_LEASED |= dict.fromkeys(("reason", "route", "due"))


class Leasing(NamedTuple):
    """Lease each row that has one of these versions and is still due. Versions are random."""

    rows: Mapping[str, Sequence[Values]]
    """By the text for their column `claim`."""
    values: Values
    """To set in each. Its `attempt` goes up by one, and its version is XORed with `token`."""
    token: int
    now: Instant


class Wanted(NamedTuple):
    """Which of a queue's messages a claim may take. None of a row with a later format."""

    queue: str
    pause: str
    """The key of the queue's pause."""
    now: Instant
    limit: int
    own: Sequence[str] | None
    """Tasks, or None for every message."""
    others: Sequence[str] | None
    """If given, the tasks in neither list are wanted too, if they were due by `strays_due`."""
    strays_due: Instant


class OptimisticStore(ServerStore):
    def _claim(self, asked: Claim) -> Claimed:
        claimed = Claimed()
        found: list[tuple[str, Values]] = []
        for queues, free in asked.pools:
            for queue in queues:
                rows, following = self._read_due(queue, free, asked, claimed)
                found += [(queue, row) for row in rows]
                if not (free := free - len(rows)):
                    claimed.next_due[queue] = asked.now
                elif following is not None:
                    claimed.next_due[queue] = following
        hidden, leased = self._take([row for _, row in found], asked)
        for queue, row in found:
            if row["key"] in leased:
                claimed.leased.append(leased[row["key"]])
            elif row["key"] in hidden:
                add_claimed(claimed, _row_of(row), queue, row["due"], row["ticket"])
            else:
                claimed.next_due[queue] = asked.now
        return self._claim(asked) if found and not hidden and not leased else claimed

    def _read_due(
        self, queue: str, limit: int, asked: Claim, claimed: Claimed
    ) -> tuple[list[Values], Instant | None]:
        """Adds the queue's pause to `claimed`."""
        if not limit:
            return [], None
        own = asked.tasks if queue in asked.left_to_others else None
        others, pause = asked.left_to_others.get(queue), QueuePause.key_of(queue)
        wanted = Wanted(queue, pause, asked.now, limit, own, others, asked.strays_due)
        rows, following = self._due(wanted)
        claimed.rows[pause] = next((_row_of(row) for row in rows if row["key"] == pause), None)
        return [row for row in rows if row["key"] != pause], following

    def _take(self, rows: Sequence[Values], asked: Claim) -> tuple[set[str], dict[str, Row]]:
        """The keys of the messages that it has hidden, and the rows that it has leased."""
        (terms, until, token), prefix = asked.leases, asked.leases.prefix(asked.now)
        hides, by_claim = [], defaultdict(list)
        for row in rows:
            if row.get("leasable") and row["task"] in terms:
                by_claim[prefix + terms[row["task"]]].append(row)
            else:
                hides.append(
                    Change(row["key"], row["version"], {"due": asked.hidden_until}, row["due"])
                )
        hidden = {change.key for change in compress(hides, self._apply_each(hides))}
        values = _LEASED | {"started_at": asked.now, "lane_at": until}
        if not by_claim or not (count := self._lease(Leasing(by_claim, values, token, asked.now))):
            return hidden, {}
        leased = {
            x["key"]: Row(x["key"], x["version"] ^ token, x["format"], x["body"], claim=claim)
            for claim, alike in by_claim.items()
            for x in alike
        }
        if count < len(leased):
            stored, claim = self.get_many(leased), next(iter(by_claim))
            leased = {key: row for key, row in stored.items() if is_leased_by(row, claim)}
        return hidden, leased

    @abstractmethod
    def _due(self, wanted: Wanted) -> tuple[Sequence[Values], Instant | None]:
        """The `DUE_COLUMNS` of the pause and of what is due, oldest first, and the next time."""

    @abstractmethod
    def _lease(self, leasing: Leasing) -> int:
        """Returns how many it has leased."""


def _row_of(values: Values) -> Row:
    return Row(values["key"], values["version"], values["format"], values["body"])
