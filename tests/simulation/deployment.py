"""Sweepers and consumers around the real engine. Only the threads and the handlers are made up."""

from contextlib import suppress

from duebell.backends.codec import encode_message
from duebell.base.errors import Unavailable
from duebell.base.time import MINUTE, SECOND
from duebell.engine.attempts.batch import Ended, commit_batch
from duebell.engine.attempts.consumer import ConsumerConfig
from duebell.engine.context import Context
from duebell.engine.sweeper import sweep
from duebell.engine.transactions.after_commit import run_after_commit
from duebell.model.attempts.report import Report
from duebell.model.job import Outcome
from duebell.model.job_spec import TaskTerms
from duebell.model.queue import QueueInfo
from duebell.model.record import CONTROL_QUEUE
from duebell.runtime.aws.lambda_sweeper import handle_sweeper_event
from duebell.runtime.aws.sqs_batch import LONGEST_HOLD, send_again
from tests.simulation.queues import Queues, Sender
from tests.simulation.table import Connection, Table
from tests.simulation.world import Crash, Process

QUEUES = ("default", "other")

_TIMEOUT = 20 * SECOND
_REPORTS, _WEIGHTS = zip(
    *[
        (Report(Outcome.SUCCEEDED), 78),
        (Report(Outcome.FAILED, error="failed"), 14),
        (Report(Outcome.SNOOZED, wait=7 * SECOND), 4),
        (Report(Outcome.GAVE_UP, error="gave up"), 4),
    ],
    strict=True,
)


class Deployment:
    def __init__(self, world, checker):
        self.world = world
        self.checker = checker
        self.table = Table(world, checker.on_write)
        self.queues = Queues(world, self._invoke, checker.on_dead_letter)
        self._consumer = ConsumerConfig(
            handlers=self, default_timeout=_TIMEOUT, max_timeout=_TIMEOUT
        )
        self._schedule_ticks()

    def new_process(self):
        process = Process(self.world)
        sender = Sender(self.queues, process)
        return Context(
            store=Connection(self.table, process),
            queue=sender,
            external_queues=sender,
            clock=process,
            random=self.world.random,
            queues=dict.fromkeys(QUEUES, QueueInfo()),
            lookahead=2 * MINUTE,
        )

    def defaults(self, spec):
        return TaskTerms()

    def _schedule_ticks(self):
        world = self.world
        ticks = 0 if world.fault("tick missed", 4) else 3 if world.fault("tick doubled", 6) else 1
        within_the_minute = world.seconds(59)
        for _ in range(ticks):
            world.spawn(self._tick, within_the_minute + world.seconds(0.1))
        world.at(world.now + MINUTE, self._schedule_ticks)

    def _tick(self):
        with suppress(Crash, Unavailable):
            sweep.tick(self.new_process())

    def _invoke(self, queue, batch):
        ctx = self.new_process()
        if queue != CONTROL_QUEUE:
            return self._consume(ctx, batch)
        records = [{"messageId": n, "body": encode_message(m)} for n, m in enumerate(batch)]
        response = handle_sweeper_event(ctx, metrics=None, event={"Records": records})
        return [batch[item["itemIdentifier"]] for item in response["batchItemFailures"]]

    def _consume(self, ctx, batch):
        clock = ctx.clock
        # Now and then the engine is handed a message early, to see that it checks for itself.
        patient = not self.world.fault("consumer's timer early")
        soon = clock.now() + LONGEST_HOLD
        failed = send_again(ctx, [m for m in batch if patient and m.due > soon])
        agenda = [(m.due if patient else 0, m) for m in batch if not patient or m.due <= soon]
        unrecorded = 0
        while agenda and unrecorded < 6:
            clock.sleep(max(min(at for at, _ in agenda) - clock.now(), 0))
            now = clock.now()
            ready = [item for at, item in agenda if at <= now]
            agenda = [(at, item) for at, item in agenda if at > now]
            ended = [item for item in ready if isinstance(item, Ended)]
            turn = commit_batch(ctx, self._consumer, ended, [i for i in ready if i not in ended])
            agenda += [self._handle(clock, work) for work in turn.started]
            agenda += [(clock.now() + SECOND // 2, end) for end in turn.unrecorded]
            unrecorded += bool(turn.unrecorded)
            run_after_commit(ctx, turn.saved)
            failed += turn.failed + turn.unreadable + send_again(ctx, turn.later)
        return failed

    def _handle(self, process, work):
        [report] = self.world.random.choices(_REPORTS, _WEIGHTS)
        payload = bytes(work.payload)
        self.checker.on_call(process, work.job.id, work.lease.id, payload, report.outcome)
        frozen = self.world.fault("consumer frozen", 2)
        return process.now() + self.world.seconds(200 if frozen else 3), Ended(work, report)
