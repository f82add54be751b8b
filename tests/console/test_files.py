import re
from importlib import resources

import pytest

CONSOLE = resources.files("duebell") / "console"
FILES = {file.relative_to(CONSOLE).as_posix(): file for file in CONSOLE.rglob("*.*")}
NO_KEY = {"Authorization": ""}


def test_the_page_needs_no_key_and_allows_only_its_own_files(scheduler):
    response = scheduler.request("GET", "/", headers=NO_KEY)
    assert (response.status, response.headers["Content-Type"]) == (200, "text/html; charset=utf-8")
    policy = response.headers["Content-Security-Policy"]
    assert {"default-src 'none'", "frame-ancestors 'none'"} <= set(policy.split("; "))
    assert not re.search(r"unsafe|\*|https?:", policy)


def test_every_file_is_served_as_it_is(local):
    for name, file in FILES.items():
        response = local.request("GET", f"/console/{name}", headers=NO_KEY)
        assert response.text == file.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "name", ["missing.js", "..", "..%2F__init__.py", "lib/../main.js", "%252e%252e%252f__init__.py"]
)
def test_a_name_outside_the_listing_is_not_found(local, name):
    assert local.request("GET", f"/console/{name}").status == 404


def test_an_unchanged_file_is_not_sent_again(local):
    tag = local.request("GET", "/console/main.js").headers["ETag"]
    again = local.request("GET", "/console/main.js", headers={"If-None-Match": tag})
    assert (again.status, again.text) == (304, "")
    assert local.request("GET", "/console/shell.js", headers={"If-None-Match": tag}).status == 200
