"""Choose what delivers a job."""

from collections.abc import Sequence

from duebell.engine.attempts.consumer import Handlers
from duebell.engine.context import Context
from duebell.model.attempts.report import Report
from duebell.model.attempts.run import Run
from duebell.model.attempts.work import Work
from duebell.model.job_spec import JobSpec, TaskTerms
from duebell.targets.plain_queue import PlainQueueTarget
from duebell.targets.webhook.address_policy import Network
from duebell.targets.webhook.deliver import WebhookTarget


class Relay:
    """`tasks` takes the jobs that are not relayed, where one process runs both kinds."""

    def __init__(
        self, ctx: Context, allowed: Sequence[Network], tasks: Handlers | None = None
    ) -> None:
        self._webhooks = WebhookTarget(ctx, allowed)
        self._plain = None if ctx.external_queues is None else PlainQueueTarget(ctx.external_queues)
        self._tasks = tasks

    def defaults(self, spec: JobSpec) -> TaskTerms | None:
        target = self._target(spec)
        return None if target is None else target.defaults(spec)

    def run(self, work: Work, run: Run) -> Report:
        target = self._target(work.job.spec)
        assert target is not None
        return target.run(work, run)

    def _target(self, spec: JobSpec) -> Handlers | None:
        if spec.webhook is not None:
            return self._webhooks
        return self._plain if spec.relayed else self._tasks
