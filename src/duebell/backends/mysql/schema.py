"""The tables, and the numbered migrations that make them."""

from duebell.backends.columns import COLUMNS, INDEX_COLUMNS, TEXT_COLUMNS
from duebell.backends.sql import VIEW_TIMES
from duebell.model.job_spec import PROBE_TASK

# Binary, as every collation that both servers have merges some keys or sorts them wrongly. Two of
# these and a time fill an index.
_TEXT = "varbinary(1532)"
_TYPES = {"body": "longblob", "leasable": "boolean", "key": f"{_TEXT} PRIMARY KEY"}
_DEFINITIONS = [
    *(f"`{x}` {_TYPES.get(x, _TEXT if x in TEXT_COLUMNS else 'bigint')}" for x in COLUMNS),
    # InnoDB adds the key by itself, but at this length would sort a whole lane for each page.
    *(f"INDEX by_{x} (`{x}`, {x}_at, `key`)" for x in INDEX_COLUMNS.values()),
    "INDEX by_route (route, due)",
    "INDEX by_expiry (kept_until)",
]
_SHOWN = {
    "id": "substr(`key`, 5)",
    **{name: name for name in ("state", "task", "queue")},
    "group_name": "grp",
    "schedule_id": "if(left(owner, 5) = 'runs:', substr(owner, 6), NULL)",
    "batch": "if(left(owner, 6) = 'batch:', substr(owner, 7), NULL)",
    "reason": "reason",
}
_VIEW = [
    *(f"convert({text} USING utf8mb4) AS {name}" for name, text in _SHOWN.items()),
    "attempt",
    *(f"timestamp '1970-01-01 00:00:00' + INTERVAL {at} MICROSECOND AS {at}" for at in VIEW_TIMES),
]

MIGRATIONS = [
    f"""
    CREATE TABLE IF NOT EXISTS {{schema}}_rows ({", ".join(_DEFINITIONS)})
        ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
    CREATE OR REPLACE SQL SECURITY INVOKER VIEW {{schema}}_jobs AS SELECT {", ".join(_VIEW)}
        FROM {{schema}}_rows WHERE state IS NOT NULL AND task <> '{PROBE_TASK}';
    CREATE TABLE IF NOT EXISTS {{schema}}_version (version integer PRIMARY KEY) ENGINE = InnoDB;
    INSERT IGNORE INTO {{schema}}_version VALUES (1)
    """,
]
