"""Calls from a handler that need the store, which only the supervisor has."""

import os
from collections.abc import Callable
from concurrent.futures import Future
from itertools import count

from msgspec import Raw, Struct

from duebell.base import jsontext
from duebell.base.errors import Unavailable, error_for
from duebell.model.attempts.work import Work
from duebell.runtime.processes.channel import Channel
from duebell.runtime.processes.protocol import AskCancelled, AskSubmit, Reply
from duebell.sdk.submitter import JsonSubmitter


class RemoteCalls(JsonSubmitter):
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._pid = os.getpid()
        self._ids = count()
        self._waiting: dict[int, Future[Reply]] = {}

    def submit_json(self, body: bytes, replace: bool) -> bytes:
        return self._ask(lambda id: AskSubmit(id, Raw(body), replace))

    def should_stop(self, work: Work) -> bool:
        return self._ask(lambda id: AskCancelled(id, work.lease.id)) == b"true"

    def take(self, reply: Reply) -> None:
        self._waiting.pop(reply.id).set_result(reply)

    def _ask(self, question: Callable[[int], Struct]) -> bytes:
        if os.getpid() != self._pid:
            raise Unavailable("a forked process cannot reach the scheduler this way; use Client()")
        id = next(self._ids)
        waiting = self._waiting[id] = Future()
        self._channel.send(question(id))
        reply = waiting.result()
        if reply.status is not None:
            raise error_for(reply.status, jsontext.load(reply.body))
        return bytes(reply.body)
