"""How long the engine allows for a message or an index entry to turn up."""

from duebell.base.time import SECOND

RESCUE_AFTER = 15 * SECOND
"""A sweep sends a schedule's, a limit's or a brake's message again once it is this overdue."""
INDEX_LAG = 10 * SECOND
"""A line is watched for this long after a job joins it."""
