"""Read the files that commands are given."""

from pathlib import Path

from duebell.base.errors import Invalid


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise Invalid(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Invalid(f"{path}:{line}: is not UTF-8; save the file as UTF-8") from None
