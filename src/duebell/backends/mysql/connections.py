"""Connections to MySQL, a few at most, which are replaced after any error."""

import os
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import pymysql
from pymysql.constants import CLIENT, CR, ER
from pymysql.cursors import Cursor

from duebell.backends.server_url import ServerUrl
from duebell.base.errors import Invalid

T = TypeVar("T")

_MOST_CONNECTIONS = 8
_CONNECT_SECONDS = 3
# A server or a proxy may have dropped one that has waited longer.
_IDLE_SECONDS = 30
_PARAMETERS = "ssl_mode", "ssl_ca", "ssl_cert", "ssl_key", "unix_socket", "charset"
_MODES = "disabled", "preferred", "required", "verify_ca", "verify_identity"
_MODE_SPELLINGS = {"disable": 0, "prefer": 1, "require": 2, "verify_full": 4}
# The default level locks the gaps between keys, so writers of new rows would deadlock. With its
# default memory for a plan, MySQL reads the whole table for a list of a few thousand keys.
_SESSION = """
    SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET sql_mode = 'STRICT_ALL_TABLES', innodb_lock_wait_timeout = %s, lock_wait_timeout = %s,
        net_read_timeout = 3, net_write_timeout = 3 /*!80000 , range_optimizer_max_mem_size = 0 */
"""


class Connections:
    def __init__(self, url: ServerUrl, timeout_seconds: float) -> None:
        self._options = options_of(url)
        self._options.update(read_timeout=timeout_seconds, write_timeout=timeout_seconds)
        self._may_skip_tls = self._options.pop("may_skip_tls", False)
        self._skips_tls = False
        self._timeout = timeout_seconds
        self._idle: list[tuple[pymysql.Connection[Cursor], float]] = []
        self._room = threading.Semaphore(_MOST_CONNECTIONS)

    def use(self, work: Callable[[Cursor], T]) -> T:
        if not self._room.acquire(timeout=self._timeout):
            raise pymysql.OperationalError(CR.CR_SERVER_LOST, "no connection is free")
        try:
            connection = self._take()
            try:
                result = work(connection.cursor())
            except BaseException as error:
                # Closing ends its transaction.
                _close(connection)
                if isinstance(error, pymysql.OperationalError) and not is_lost_race(error):
                    # The others may have gone silent too, or lead to a former primary.
                    self.close()
                raise
            self._idle.append((connection, time.monotonic()))
            return result
        finally:
            self._room.release()

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                _close(self._idle.pop()[0])

    def _take(self) -> "pymysql.Connection[Cursor]":
        with suppress(IndexError):
            connection, since = self._idle.pop()
            if time.monotonic() - since < _IDLE_SECONDS:
                return connection
            _close(connection)
            self.close()
        connection = self._connect()
        # The server gives up first, so that a statement which waits for a lock is not left behind.
        run(connection.cursor(), _SESSION, [int(self._timeout) - 1] * 2)
        return connection

    def _connect(self) -> "pymysql.Connection[Cursor]":
        """The driver's own "preferred" reads the CA bundle each time, which makes a job late."""
        # Forgotten if this fails, as another server may have taken over.
        skips_tls, self._skips_tls = self._skips_tls, False
        if not skips_tls:
            try:
                return pymysql.connect(**self._options)
            except pymysql.OperationalError as error:
                if not self._may_skip_tls or error.args[0] != CR.CR_SSL_CONNECTION_ERROR:
                    raise
        connection = pymysql.connect(**self._options, ssl_disabled=True)
        self._skips_tls = True
        return connection


def run(cursor: Cursor, statements: str, values: object = None) -> list[tuple[Any, ...]]:
    """In one round trip. Returns the rows of them all, with their text decoded."""
    cursor.execute(statements, values)
    rows = list(cursor.fetchall())
    while cursor.nextset():
        rows += cursor.fetchall()
    return [
        tuple([x.decode(errors="backslashreplace") if type(x) is bytes else x for x in row])
        for row in rows
    ]


def is_lost_race(error: pymysql.Error) -> bool:
    # An absent row cannot be locked, so another node may insert it first.
    return error.args[0] in (ER.DUP_ENTRY, ER.LOCK_DEADLOCK)


def options_of(url: ServerUrl) -> dict[str, Any]:
    given, (host, port) = url.known(_PARAMETERS), url.only_server(3306)
    if not url.database:
        raise Invalid(f"{url.option}: must name a database, as in mysql://USER@HOST/DATABASE")
    return {
        "host": host,
        "port": port,
        "unix_socket": given.get("unix_socket"),
        "user": url.user or None,
        "password": (url.password or os.environ.get("MYSQL_PWD", "")).encode(),
        "database": url.database,
        "autocommit": True,
        "connect_timeout": _CONNECT_SECONDS,
        "client_flag": CLIENT.MULTI_STATEMENTS,
        **_tls(given, url.option),
    }


def _tls(given: dict[str, str], option: str) -> dict[str, Any]:
    usual = "verify_identity" if "ssl_ca" in given else "required" if "ssl_cert" in given else ""
    mode = given.get("ssl_mode", usual or "preferred").lower().replace("-", "_")
    mode = _MODES[_MODE_SPELLINGS[mode]] if mode in _MODE_SPELLINGS else mode
    if mode not in _MODES:
        raise Invalid(f"{option}: ssl_mode: must be one of {', '.join(_MODES)}")
    if mode == "disabled":
        return {"ssl_disabled": True}
    try:
        context = ssl.create_default_context(cafile=given.get("ssl_ca"))
        if "ssl_cert" in given:
            context.load_cert_chain(given["ssl_cert"], given.get("ssl_key"))
    except OSError as error:
        raise Invalid(f"{option}: ssl_ca, ssl_cert or ssl_key cannot be read: {error}") from None
    # The certificates that MySQL makes for itself do not pass the strict checks.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.check_hostname = mode == "verify_identity"
    context.verify_mode = ssl.CERT_REQUIRED if mode.startswith("verify") else ssl.CERT_NONE
    return {"ssl": context, "may_skip_tls": mode == "preferred"}


def _close(connection: "pymysql.Connection[Cursor]") -> None:
    with suppress(pymysql.Error):
        connection.close()
