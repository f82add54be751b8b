"""Transactions. One outlives its node, and would hold its rows for a minute, so others end it."""

import math
import time
from collections.abc import Callable
from typing import Any, TypeVar

import pymongo
from pymongo import MongoClient
from pymongo.client_session import ClientSession
from pymongo.errors import PyMongoError
from pymongo.read_concern import ReadConcern

from duebell.base.time import SECOND

T = TypeVar("T")

# With fewer rows, the commit's round trip costs more than it saves.
_MANY_ROWS = 16
_WATCH_SECONDS = 0.5
_ABANDONED = {
    "appName": "duebell",
    "active": False,
    "transaction.timeInactiveMicros": {"$gt": SECOND},
}


class Transactions:
    def __init__(self, client: MongoClient[dict[str, Any]], timeout_seconds: float) -> None:
        self._client = client
        self._timeout = timeout_seconds
        self._watched_at = -math.inf
        self._can_watch = False

    def run(self, write: Callable[[ClientSession], T]) -> T:
        with pymongo.timeout(self._timeout), self._client.start_session() as session:
            return session.with_transaction(write)

    def run_if_quicker(self, rows: int, write: Callable[[ClientSession | None], T]) -> T:
        """Outside one, each row is a commit of its own, which takes the server a third longer."""
        return self.run(write) if rows >= _MANY_ROWS and self._can_watch else write(None)

    def end_abandoned(self) -> None:
        """It may be called often. Some hosts forbid it."""
        if time.monotonic() < self._watched_at + _WATCH_SECONDS:
            return
        self._watched_at = time.monotonic()
        admin = self._client.admin.with_options(read_concern=ReadConcern())
        pipeline: list[Any] = [{"$currentOp": {"idleSessions": True}}, {"$match": _ABANDONED}]
        try:
            with pymongo.timeout(_WATCH_SECONDS):
                if ids := [{"id": each["lsid"]["id"]} for each in admin.aggregate(pipeline)]:
                    admin.command("killSessions", ids)
        except PyMongoError:
            self._can_watch = False
        else:
            self._can_watch = True
