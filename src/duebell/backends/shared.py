"""A store that nodes share, and that is their queue too. The runtime knows no more of it."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from enum import Enum, auto
from typing import NamedTuple, Protocol

from msgspec import Struct, field

from duebell.backends.queue import Pool
from duebell.backends.store import Row, Store
from duebell.base.time import Duration, Instant
from duebell.model.record import Message


class Leases(NamedTuple):
    """The leases that a claim may give."""

    terms: Mapping[str, str]
    """The tasks that the node could start at once, each with its `codec.encode_terms`."""
    until: Instant
    token: int
    """Random. Each row's new version, which is its lease's id, is the old one XOR this."""

    def prefix(self, now: Instant) -> str:
        """A row's claim is this, and then its task's terms."""
        return f"{self.token} {now} {self.until} "


NO_LEASES = Leases({}, 0, 0)


class Claim(Struct, frozen=True, kw_only=True):
    """A request for due messages, oldest first. It takes none of a row with a later format."""

    pools: Sequence[Pool]
    """With their free slots."""
    now: Instant
    hidden_until: Instant
    """When a message is due again, if its job is not leased and no write replaces it."""
    leases: Leases = NO_LEASES
    tasks: Sequence[str] = ()
    """Those that the node has handlers for."""
    left_to_others: Mapping[str, Sequence[str] | None] = {}
    """For a queue that is listed, other tasks to leave alone, or None to leave them all."""
    strays_due: Instant = 0
    """The tasks that neither list has are taken once they were due by then."""


class Claimed(Struct):
    leased: list[Row] = field(default_factory=list)
    """Jobs that are now running. Their messages are gone."""
    messages: list[Message] = field(default_factory=list)
    rows: dict[str, Row | None] = field(default_factory=dict)
    """The rows of those messages, and the pause of each queue that was read."""
    next_due: dict[str, Instant] = field(default_factory=dict)
    """For each queue that was asked for and has messages left, when to ask again."""


class Outlook(NamedTuple):
    """All that an idle node needs to know, from one call."""

    now: Instant | None
    """By the store's own clock, if it has one."""
    due: dict[str, Instant]
    """The earliest message of each queue."""
    lanes: dict[str, Instant]
    """The earliest time in each lane that sweeps read."""
    nodes: dict[str, int]
    """The version of each heartbeat's row."""


class Wakeups(Protocol):
    """Tells other processes of new due times. This only shortens their sleep, so it may fail."""

    def send(self, due: Mapping[str, Instant]) -> None: ...

    def wait(self, seconds: float) -> Mapping[str, Instant] | None:
        """What another has sent. None means that it is time to look at the store."""


class SharedStore(Store, Protocol):
    alone: bool | None
    """Whether no other process had it open when this one did. None if the store cannot tell."""
    is_remote: bool
    """Whether it works in another process, so that two calls at once end sooner than in turn."""
    failures: int
    """How many writes, claims and outlooks have failed."""
    is_writable: bool
    """False from such a failure until a write succeeds."""

    @property
    def wakeups(self) -> Wakeups: ...

    def share(self) -> None:
        """Let other processes in. A store that can tell keeps them waiting until then."""

    def reserved(self) -> AbstractContextManager[Store]:
        """The same store on a connection that no other call can hold up, to renew leases with."""

    def read_trouble(self) -> str | None:
        """What is slowing the database down from outside, in words."""

    def claim(self, asked: Claim) -> Claimed:
        """If it raises Unavailable, leases may have been given all the same."""

    def hide(self, messages: Collection[Message], until: Instant) -> None:
        """Make these due then instead, unless they have been replaced."""

    def outlook(self) -> Outlook: ...

    def purge(self, now: Instant, limit: int, retention: Duration | None = None) -> int:
        """Delete up to `limit` expired rows. Returns how many.

        With a `retention`, jobs that ended longer ago go too, however late their expiry is.
        """

    def shrink(self) -> None:
        """Give some free space back to the disk."""


class Access(Enum):
    CREATE = auto()
    """Make the store if there is none, and migrate its schema."""
    EDIT = auto()
    """It must exist. Its schema is migrated."""
    READ = auto()
    """It must exist, and is not changed. Only `scan`, `get_many` and `page` are sure to work."""


class Location(Protocol):
    """Where a store is. As text, it has no password."""

    @property
    def name(self) -> str:
        """What people know this scheduler by."""

    def open(self, access: Access, option: str = "--db") -> AbstractContextManager[SharedStore]:
        """Errors name `option`."""
