"""The web console's files. They hold no data: the page calls the API as any client does."""

from functools import cache
from hashlib import blake2b
from pathlib import Path

from duebell.api.routing import Call, Reply, Routes
from duebell.base.errors import NotFound
from duebell.base.text import quoted

routes = Routes()

_DIRECTORY = Path(__file__).parents[2] / "console"
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)


# No key is needed, as the sign-in page has to load without one.
@routes.add("GET", "/", role=None)
def get_console(call: Call) -> Reply:
    return get_console_file(call, "index.html")


@routes.add("GET", "/console/<file>", role=None)
def get_console_file(call: Call, file: str) -> Reply:
    # A name is only ever looked up in the listing, so it cannot lead out of the directory.
    text = _files().get(file)
    if text is None:
        raise NotFound(f"path: the console has no file {quoted(file)}")
    tag = f'"{blake2b(text.encode(), digest_size=8).hexdigest()}"'
    headers = {
        "Content-Security-Policy": _POLICY,
        # Checked at each load, so that a deploy never leaves old modules beside new ones.
        "Cache-Control": "no-cache",
        "ETag": tag,
    }
    kind = f"{_TYPES[Path(file).suffix]}; charset=utf-8"
    if call.headers.get("if-none-match") == tag:
        return Reply(304, kind, "", headers)
    return Reply(200, kind, text, headers)


@cache
def _files() -> dict[str, str]:
    return {
        file.relative_to(_DIRECTORY).as_posix(): file.read_text(encoding="utf-8")
        for file in _DIRECTORY.rglob("*")
        if file.suffix in _TYPES
    }
