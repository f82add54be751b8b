"""Turn a request's job body into a spec that this deployment can run."""

from duebell.engine.context import Context, QueueInfo
from duebell.engine.payloads import Stash
from duebell.model.errors import Invalid
from duebell.model.requests import JobBody
from duebell.model.spec import RELAY_TIMEOUT, JobSpec
from duebell.model.text import quoted
from duebell.model.time import format_duration


def build_spec(ctx: Context, body: JobBody, stash: Stash, path: str = "") -> JobSpec:
    queue = find_queue(ctx, body.queue, f"{path}queue")
    max_timeout = RELAY_TIMEOUT if queue.plain else queue.max_timeout
    if body.timeout and max_timeout and body.timeout > max_timeout:
        raise Invalid(
            f"{path}timeout: the consumer of queue {body.queue} can give an attempt "
            f"{format_duration(max_timeout)} at most"
        )
    payload, blob = stash.place(body.payload)
    return JobSpec(
        task=body.task,
        queue=body.queue,
        relayed=queue.plain,
        payload=payload,
        blob=blob,
        group=body.group,
        retry=body.retry.terms() if body.retry else None,
        timeout=body.timeout,
        expires_after=body.expires_after,
    )


def find_queue(ctx: Context, name: str, field: str) -> QueueInfo:
    if name not in ctx.queues:
        names = ", ".join(sorted(ctx.queues)) or "none"
        raise Invalid(f"{field}: there is no queue {quoted(name)}; this scheduler has {names}")
    return ctx.queues[name]
