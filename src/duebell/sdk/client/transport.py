"""HTTP for the client: timeouts, retries, and problem documents turned back into errors."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import urllib3
from pydantic import BaseModel

from duebell.base import jsontext
from duebell.base.errors import Invalid, Unavailable, error_for

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

_TRANSIENT = (429, 500, 502, 503, 504)
_BACKOFF_SECONDS = 0.2
_LONGEST_WAIT_SECONDS = 10


class _Retry(urllib3.Retry):
    def parse_retry_after(self, retry_after: str) -> float:
        # A gateway may ask for an hour, and the caller is waiting.
        return min(super().parse_retry_after(retry_after), _LONGEST_WAIT_SECONDS)


class Transport:
    def __init__(self, url: str, key: str | None, timeout: float, retries: int) -> None:
        self.url = url.rstrip("/")
        self._retries = retries
        self._headers = {"Authorization": f"Bearer {key.strip()}"} if key else {}
        self._pool = urllib3.PoolManager(
            maxsize=10,
            timeout=timeout,
            # Every method is retried: the client makes each request safe to repeat.
            retries=_Retry(
                total=retries,
                redirect=False,
                allowed_methods=None,
                status_forcelist=_TRANSIENT,
                backoff_factor=_BACKOFF_SECONDS,
                backoff_max=_LONGEST_WAIT_SECONDS,
                backoff_jitter=0.1,
                raise_on_status=False,
            ),
        )

    def request(
        self,
        method: str,
        *path: str,
        body: object = None,
        query: Mapping[str, object] | None = None,
        headers: Mapping[str, str] | None = None,
        once: bool = False,
    ) -> Any:
        """`once` is for a request that is not safe to repeat."""
        url = "/".join([self.url, *map(_segment, path)])
        if given := {name: _spell(v) for name, v in (query or {}).items() if v is not None}:
            url += f"?{urlencode(given)}"
        data = b"" if body is None else jsontext.dump(body)
        headers = {"Content-Type": "application/json", **self._headers, **(headers or {})}
        return self._read(*self.send(method, url, data, headers, once))

    def call(self, model: type[M], method: str, *path: str, **options: Any) -> M:
        """A request under /v1, with its response as a model."""
        return model.model_validate(self.request(method, "v1", *path, **options))

    def pages(self, model: type[M], *path: str, **query: object) -> Iterator[M]:
        """Every item of a list. An empty page is not the end; only a missing cursor is."""
        while True:
            page = self.request("GET", "v1", *path, query=query)
            yield from map(model.model_validate, page["items"])
            if page["cursor"] is None:
                return
            query["cursor"] = page["cursor"]

    def retrying(self, call: Callable[[bool], T]) -> T:
        """Repeat a call while it raises Unavailable, where resending the request is not safe.

        The call is told whether it is a repeat, so that it can allow for an earlier try's effect.
        """
        for retry in range(self._retries):
            with suppress(Unavailable):
                return call(retry > 0)
            time.sleep(min(_BACKOFF_SECONDS * 2**retry, _LONGEST_WAIT_SECONDS))
        return call(self._retries > 0)

    def send(
        self, method: str, url: str, body: bytes, headers: Mapping[str, str], once: bool = False
    ) -> tuple[int, bytes]:
        options: dict[str, Any] = {"retries": False} if once else {}
        try:
            response = self._pool.request(
                method, url, body=body or None, headers=headers, redirect=False, **options
            )
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", None) or error
            raise Unavailable(f"no answer from {self.url}: {cause.__cause__ or cause}") from error
        return response.status, response.data

    def _read(self, status: int, data: bytes) -> Any:
        try:
            content = jsontext.load(data)
        except ValueError:
            content = None
        if isinstance(content, dict) and status < 300:
            return content
        detail = content.get("detail") if isinstance(content, dict) else None
        kind = Unavailable.status if status in _TRANSIENT else status
        raise error_for(kind, detail or f"{self.url} answered {status}, not as Duebell does")

    def close(self) -> None:
        self._pool.clear()


class Section:
    """The client's calls about one resource, such as `client.jobs`."""

    def __init__(self, transport: Transport) -> None:
        self._http = transport


def _segment(part: str) -> str:
    # Either of these would address another route.
    if not part:
        raise Invalid("id: must not be empty")
    return part.replace(".", "%2E") if part in (".", "..") else quote(part, safe="")


def _spell(value: object) -> object:
    return value.isoformat() if isinstance(value, datetime) else value
