"""Turn a request's job body into a spec that this deployment can run."""

from collections.abc import Iterator

import msgspec

from duebell.base import bounds
from duebell.base.errors import Invalid, TooLarge
from duebell.base.text import quoted
from duebell.base.time import format_duration
from duebell.engine.context import Context
from duebell.engine.payloads import PayloadWriter
from duebell.model.job_spec import DEFAULT_QUEUE, RELAY_TIMEOUT, JobSpec
from duebell.model.queue import QueueInfo
from duebell.schemas.job_options import JobBody, LinkedJob


def build_spec(ctx: Context, body: JobBody, writer: PayloadWriter, path: str = "") -> JobSpec:
    if not (body.needs or body.then or body.on_failure):
        return _build(ctx, body, writer, path)
    field = path + next(link for link, jobs in body.links().items() if jobs)
    chain = list(_walk(body, depth=1))
    if len(chain) > bounds.CHAIN_JOBS:
        raise Invalid(f"{field}: the chain has {len(chain)} jobs; {bounds.CHAIN_JOBS} is the most")
    if max(depth for _, depth in chain) > bounds.CHAIN_DEPTH:
        raise Invalid(f"{field}: the chain is more than {bounds.CHAIN_DEPTH} jobs deep")
    if sum(len(job.payload) for job, _ in chain) > bounds.CHAIN_PAYLOAD_BYTES:
        raise TooLarge(f"{field}: the chain's payloads are over {bounds.CHAIN_PAYLOAD_BYTES} bytes")
    spec = _build(ctx, body, writer, path)
    if len(msgspec.json.encode(spec)) > bounds.SPEC_BYTES:
        raise TooLarge(f"{field}: the chain's terms are over {bounds.SPEC_BYTES} bytes")
    return spec


def find_queue(ctx: Context, name: str, field: str) -> QueueInfo:
    if name not in ctx.queues:
        names = ", ".join(sorted(ctx.queues)) or "none"
        raise Invalid(f"{field}: there is no queue {quoted(name)}; this scheduler has {names}")
    return ctx.queues[name]


def _walk(body: JobBody, depth: int) -> Iterator[tuple[JobBody, int]]:
    yield body, depth
    for jobs in body.links().values():
        for job in jobs:
            yield from _walk(job, depth + 1)


def _build(ctx: Context, body: JobBody, writer: PayloadWriter, path: str) -> JobSpec:
    def linked(link: str, jobs: list[LinkedJob] | None) -> tuple[JobSpec, ...]:
        if not jobs:
            return ()
        return tuple(_build(ctx, job, writer, f"{path}{link}[{n}].") for n, job in enumerate(jobs))

    payload, blob = writer.place(body.payload)
    return JobSpec(
        task=body.task,
        webhook=body.webhook(),
        queue=body.queue,
        relayed=_check_route(ctx, body, path),
        payload=payload,
        blob=blob,
        group=body.group,
        retry=body.retry.to_spec() if body.retry else None,
        timeout=body.timeout,
        expires_after=body.expires_after,
        limit=body.limit.to_spec() if body.limit else None,
        needs=linked("needs", body.needs),
        then=linked("then", body.then),
        on_failure=linked("on_failure", body.on_failure),
        delay=(body.delay or 0) if isinstance(body, LinkedJob) else 0,
    )


def _check_route(ctx: Context, body: JobBody, path: str) -> bool:
    """Returns whether the relay takes the job."""
    if body.url is not None and body.queue != DEFAULT_QUEUE:
        raise Invalid(f"{path}queue: the relay sends every webhook, so leave this out")
    queue = QueueInfo(plain=True) if body.url else find_queue(ctx, body.queue, f"{path}queue")
    most = RELAY_TIMEOUT if queue.plain else queue.max_timeout
    if body.timeout and most and body.timeout > most:
        who = "the relay" if queue.plain else f"the consumer of queue {body.queue}"
        raise Invalid(f"{path}timeout: {who} can give an attempt {format_duration(most)} at most")
    return queue.plain
