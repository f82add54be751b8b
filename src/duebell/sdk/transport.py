"""HTTP for the client: timeouts, retries, and problem documents turned back into errors."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlencode

import urllib3

from duebell.model import errors, jsontext
from duebell.model.errors import DuebellError, Unavailable

_ERRORS = {
    kind.status: kind
    for kind in (
        errors.Unauthorized,
        errors.Forbidden,
        errors.NotFound,
        errors.Conflict,
        errors.TooLarge,
        errors.Invalid,
    )
}
_PASSING = (429, 500, 502, 503, 504)


class Transport:
    def __init__(self, url: str, key: str | None, timeout: float, retries: int) -> None:
        self.url = url.rstrip("/")
        self._headers = {"Authorization": f"Bearer {key.strip()}"} if key else {}
        self._pool = urllib3.PoolManager(
            maxsize=10,
            timeout=timeout,
            # Every method is retried: the client makes each request safe to repeat.
            retries=urllib3.Retry(
                total=retries,
                redirect=False,
                allowed_methods=None,
                status_forcelist=_PASSING,
                backoff_factor=0.2,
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
    ) -> Any:
        url = "/".join([self.url, *(quote(part, safe="") for part in path)])
        if given := {name: _spell(v) for name, v in (query or {}).items() if v is not None}:
            url += f"?{urlencode(given)}"
        data = b"" if body is None else jsontext.dump(body)
        headers = {"Content-Type": "application/json", **self._headers, **(headers or {})}
        return self._read(*self.send(method, url, data, headers))

    def send(
        self, method: str, url: str, body: bytes, headers: Mapping[str, str]
    ) -> tuple[int, bytes]:
        try:
            answer = self._pool.request(
                method, url, body=body or None, headers=headers, redirect=False
            )
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", None) or error
            raise Unavailable(f"no answer from {self.url}: {cause.__cause__ or cause}") from error
        return answer.status, answer.data

    def _read(self, status: int, data: bytes) -> Any:
        try:
            content = jsontext.load(data)
        except ValueError:
            content = None
        if isinstance(content, dict) and status < 300:
            return content
        detail = content.get("detail") if isinstance(content, dict) else None
        raise error_for(status, detail or f"{self.url} answered {status}, not as Duebell does")

    def close(self) -> None:
        self._pool.clear()


def error_for(status: int, detail: str) -> DuebellError:
    return _ERRORS.get(status, Unavailable if status in _PASSING else DuebellError)(detail)


def _spell(value: object) -> object:
    return value.isoformat() if isinstance(value, datetime) else value
