"""How long the engine allows for a message or an index entry to turn up."""

from duebell.base.time import SECOND

RESCUE_AFTER = 15 * SECOND
"""A sweep resends the message of a schedule, limit, pause or group once it is this overdue."""
INDEX_LAG = 10 * SECOND
"""How long a job usually takes, at most, to show in an index."""
