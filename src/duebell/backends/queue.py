"""The queue protocols. Messages are only timers, so a queue may lose or repeat them."""

from collections.abc import Sequence
from typing import Protocol

from duebell.base.time import Instant
from duebell.model.record import Message


class Queue(Protocol):
    def publish(self, messages: Sequence[Message], now: Instant) -> list[Message]:
        """Deliver each message at about its due time. Returns those that were not taken."""


class ExternalQueues(Protocol):
    """Queues that other programs read: plain queues, and the dead-letter queue."""

    def send(self, queue: str, json: str) -> None:
        """Send one message, or raise Unavailable."""
