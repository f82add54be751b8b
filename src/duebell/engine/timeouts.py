"""How long the engine allows for a message or an index entry to turn up."""

from duebell.base.time import SECOND

RESCUE_AFTER = 15 * SECOND
"""A sweep resends the message of a schedule, a limit or a queue pause once it is this overdue."""
INDEX_LAG = 10 * SECOND
"""How long a job may take to show in the index of a wait list."""
