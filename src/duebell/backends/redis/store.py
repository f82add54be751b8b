"""Each call is one run of store.lua, so it is atomic, and a node that freezes holds nothing."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from importlib.resources import files
from typing import Any

import redis
from msgspec import json
from redis.backoff import NoBackoff
from redis.commands.core import Script
from redis.retry import Retry

from duebell.backends.columns import ROW_COLUMNS, SWEPT_LANES, TEXT_COLUMNS, add_claimed, to_row
from duebell.backends.server import Change, ServerLocation, ServerStore, Span, Values
from duebell.backends.server_url import ServerUrl
from duebell.backends.shared import Claim, Claimed
from duebell.backends.store import Entry, Row
from duebell.base.bulk import batched
from duebell.base.errors import Invalid
from duebell.base.time import Instant
from duebell.model.job_states import State
from duebell.model.queue import QueuePause
from duebell.model.record import FORMAT, Lane

_SCRIPT = (files(__package__) / "store.lua").read_text()
_CONNECT_SECONDS = 3
_WIDTH = 18
_TLS = "ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs"
_STATED = "appendonly", "appendfsync", "maxmemory_policy"


class RedisStore(ServerStore):
    driver_errors = (redis.RedisError,)

    @cached_property
    def client(self) -> redis.Redis:
        return redis.Redis(**_options_of(self.url), socket_timeout=self.timeout_seconds)

    @cached_property
    def _script(self) -> Script:
        return self.client.register_script(_SCRIPT)

    @property
    def _prefix(self) -> str:
        return f"{self.url.schema}:"

    def close(self) -> None:
        self.client.close()

    def _call(self, name: str, argument: object) -> Any:
        with self.calling():
            try:
                return self._script(args=[self._prefix, name, json.encode(argument)])
            except redis.RedisError:
                # The others may have gone silent too, or lead to a former primary.
                self.client.connection_pool.disconnect(inuse_connections=False)
                raise

    def _danger(self) -> str | None:
        shown: Any = {}
        with suppress(redis.ResponseError):
            shown = self.client.info()
        with suppress(redis.ResponseError):
            shown |= self.client.config_get("appendfsync")
        stated = self.url.known((*_TLS, *_STATED))
        policy = shown.get("maxmemory_policy", stated.get("maxmemory_policy"))
        appends = {0: "no", 1: "yes"}.get(shown.get("aof_enabled"), stated.get("appendonly"))
        flushes = shown.get("appendfsync", stated.get("appendfsync"))
        if policy is None or appends is None or flushes is None:
            return (
                "it hides its settings. If they are so, add "
                "?appendonly=yes&appendfsync=always&maxmemory-policy=noeviction to the URL"
            )
        changes = []
        # The volatile policies evict only keys with an expiry, which none here has.
        if policy != "noeviction" and not policy.startswith("volatile-"):
            changes.append(f"set maxmemory-policy to noeviction, not {policy}")
        if appends != "yes":
            changes.append("set appendonly to yes")
        if flushes not in ("always", stated.get("appendfsync")):
            changes.append(
                f"set appendfsync to always, not {flushes}. To accept that a power cut loses the "
                f"last jobs, add ?appendfsync={flushes} to the URL"
            )
        return "; ".join(changes) or None

    def _version(self) -> int:
        stored: Any = self.client.get(f"{self._prefix}version")
        return int(stored or 0)

    def _migrations(self) -> list[Callable[[], object]]:
        return [partial(self.client.set, f"{self._prefix}version", 1, nx=True)]

    def _look(self) -> list[tuple[Any, ...]]:
        found = self._call("look", {"swept": SWEPT_LANES, "nodes": Lane.WORKERS})
        return [(part, name, int(value)) for part, name, value in found]

    def _select(self, keys: Collection[str], columns: Sequence[str]) -> Sequence[Values]:
        return _rows_of(self._call("select", list(keys)), columns)

    def _apply(self, bundles: Sequence[Sequence[Change]]) -> list[bool]:
        return list(map(bool, self._call("apply", [list(map(_sent, each)) for each in bundles])))

    def _claim(self, asked: Claim) -> Claimed:
        (terms, until, token), prefix = asked.leases, asked.leases.prefix(asked.now)
        pauses = [QueuePause.key_of(queue) for pool in asked.pools for queue in pool.queues]
        numbers = {"now": asked.now, "ends": until, "token": token, "format": FORMAT}
        numbers |= {"hidden_until": asked.hidden_until, "strays_due": asked.strays_due}
        argument = {name: _text(number) for name, number in numbers.items()} | {
            "pools": asked.pools,
            "tasks": asked.tasks,
            "left_to_others": asked.left_to_others,
            "claims": {task: prefix + each for task, each in terms.items()},
            "leased": {"lane": Lane.ACTIVE, "state": State.RUNNING},
            "pauses": pauses,
        }
        paused, taken, next_due = self._call("claim", argument)
        claimed = Claimed(next_due={queue: int(at) for queue, at in next_due})
        claimed.rows = dict.fromkeys(pauses)
        for pause in _rows_of(paused, ROW_COLUMNS):
            claimed.rows[pause["key"]] = to_row([pause.get(name) for name in ROW_COLUMNS])
        for key, summary, body in batched(taken, 3):
            version, format, claim, queue, due, ticket = json.decode(summary)
            row = Row(key, int(version), int(format), body, claim=claim)
            add_claimed(claimed, row, queue, int(due), int(ticket))
        return claimed

    def _entries(
        self, span: Span, limit: int, descending: bool, where: Mapping[str, str], skip: int = 0
    ) -> list[Entry]:
        bounds = f"[{_text(span.low.at)}{span.low.key}", f"({_text(span.high.at)}{span.high.key}"
        start, end = reversed(bounds) if descending else bounds
        page: dict[str, Any] = {
            "index": f"{span.column}:{span.partition}",
            "from": start,
            "to": end,
        }
        page |= {"limit": limit, "skip": skip, "descending": descending, "where": where}
        return [Entry(int(at), key) for at, key in self._call("entries", page)]

    def _keys_after(self, key: str, limit: int) -> list[str]:
        with self.calling():
            keys: Any = self.client.zrangebylex(f"{self._prefix}keys", f"({key}", "+", 0, limit)
        return list(keys)

    def _expired(self, now: Instant, limit: int) -> list[str]:
        with self.calling():
            until = f"({_text(now + 1)}"
            members: Any = self.client.zrangebylex(f"{self._prefix}expiry", "-", until, 0, limit)
        return [member[_WIDTH:] for member in members]


def locate(text: str, option: str) -> ServerLocation:
    _options_of(url := ServerUrl.parse(text, option))
    return ServerLocation(url, RedisStore)


def _options_of(url: ServerUrl) -> dict[str, Any]:
    given, (host, port) = url.known((*_TLS, *_STATED)), url.only_server(6379)
    if url.database and not url.database.isdecimal():
        raise Invalid(f"{url.option}: a database of Redis is a number, as in redis://HOST/0")
    tls: dict[str, Any] = {name: given[name] for name in _TLS if name in given}
    uses_tls = url.scheme in ("rediss", "valkeys")
    if tls and not uses_tls:
        raise Invalid(f"{url.option}: has parameters for TLS, so it must start with rediss://")
    # Celery's URLs spell it CERT_NONE.
    checks = tls.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    return {
        "host": host,
        "port": port,
        "db": int(url.database or 0),
        "username": url.user or None,
        "password": url.password or os.environ.get("REDISCLI_AUTH"),
        "ssl": uses_tls,
        **tls | {"ssl_cert_reqs": checks, "ssl_check_hostname": checks != "none"},
        "socket_connect_timeout": _CONNECT_SECONDS,
        # A claim must not be sent twice.
        "retry": Retry(NoBackoff(), 0),
        "decode_responses": True,
        "encoding_errors": "backslashreplace",
    }


def _text(number: int) -> str:
    return str(number).zfill(_WIDTH)


def _sent(change: Change) -> list[object]:
    expect = None if change.expect is None else _text(change.expect)
    if change.values is None:
        return [change.key, expect, None, None]
    # A write with no body changes only the columns that it names, so its nulls count.
    body = change.values.get("body")
    head = {
        name: str(x).zfill(_WIDTH) if type(x) is int else x
        for name, x in change.values.items()
        if (x is not None or body is None) and name not in ("key", "body")
    }
    return [change.key, expect, head, body]


def _rows_of(found: Sequence[str], columns: Sequence[str]) -> list[Values]:
    """From each row's key, head and body in turn."""
    rows: list[Values] = []
    numbers = set(columns) - TEXT_COLUMNS
    for key, head, body in batched(found, 3):
        row = json.decode(head)
        for name in numbers & row.keys():
            row[name] = int(row[name])
        row["key"], row["body"] = key, body
        rows.append(row)
    return rows
