"""The consumer's loop, the same in Lambda, in a worker and in `duebell serve`."""

import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from duebell.backends.codec import encode_terms
from duebell.backends.queue import Pool
from duebell.backends.shared import Claimed, Leases
from duebell.base.log import log
from duebell.base.time import SECOND, Duration, Instant
from duebell.engine.attempts.claim import ConsumerConfig
from duebell.engine.attempts.step import Ended, Step, confirm_leased, finish_and_start
from duebell.engine.context import Context
from duebell.engine.transactions.after_commit import run_after_commit
from duebell.model.job_spec import TaskTerms
from duebell.model.record import Message
from duebell.runtime.execution.attempts import Attempts
from duebell.runtime.execution.executor import Executor
from duebell.runtime.execution.gates import Gates
from duebell.runtime.execution.receiver import Receiver

# Waits are cut short, as the wall clock can jump: a laptop wakes, or a test moves it.
LONGEST_WAIT = SECOND // 4
_BURST = 16
_RECORD_AGAIN_AFTER = SECOND // 2


class Grace(NamedTuple):
    """How long attempts get to end, once their node is told to stop."""

    length: Duration
    spares_single_attempts: bool = False
    """Whether a job that has only one attempt gets all the time that it needs."""


class Dispatcher:
    """Leases no more jobs than it has free slots, and never waits to fill a batch."""

    def __init__(
        self,
        ctx: Context,
        receiver: Receiver,
        executor: Executor,
        gates: Gates,
        consumer: ConsumerConfig,
    ) -> None:
        self._ctx = ctx
        self._receiver = receiver
        self._executor = executor
        self._gates = gates
        self.consumer = consumer
        self.attempts = Attempts(executor)
        self.accepting = True
        self._unrecorded: list[Ended] = []
        self._record_at: Instant = 0
        self.stepped_at = ctx.clock.now()
        self.stopped = threading.Event()
        """Set once it has been told to stop, and has nothing left that is worth waiting for."""
        self._stop: tuple[Instant, bool] | None = None
        self._terms: tuple[Mapping[str, TaskTerms], dict[str, str]] = {}, {}
        self._recorder = ThreadPoolExecutor(1, "duebell-outcomes")
        self._recording: Future[list[Ended]] | None = None
        self.set_pools(())

    def set_pools(self, pools: Sequence[Pool]) -> None:
        self.pools = pools
        self._pool_of = {queue: pool for pool in pools for queue in pool.queues}
        self._slots = sum(pool.slots for pool in pools)
        self._receiver.listen(self.queues, self._executor.woken)

    @property
    def queues(self) -> list[str]:
        return list(self._pool_of)

    @property
    def is_working(self) -> bool:
        """Whether something is under way that will end a `wait`."""
        return bool(self.attempts.running or self._recording)

    @property
    def busy(self) -> bool:
        return self.is_working or bool(self._unrecorded)

    def step(self) -> None:
        """Start the jobs that are due, and record the attempts that have ended."""
        self._executor.woken.clear()
        now = self.stepped_at = self._ctx.clock.now()
        ended = self.attempts.collect(now)
        give_up_at = self.attempts.wind_down(now, *self._stop) if self._stop else None
        if self.consumer.stops_at is not None and self._executor.has_stragglers():
            # Lambda's process is about to be ended, so nothing more may start in it.
            self.accepting = False
        if now >= self._record_at:
            ended, self._unrecorded = self._unrecorded + ended, []
        ended, aside = self._set_aside(ended)
        # If a call raises, this stands, so that no outcome or message is forgotten.
        step, confirmed = Step(unrecorded=ended), Step()
        try:
            claimed = self._claim(now)
            step.later = claimed.messages
            # These run while the commit below waits for the store.
            if claimed.leased:
                confirmed = confirm_leased(self._ctx, self.consumer, claimed)
                self._start(confirmed)
            if ended or claimed.messages:
                step = finish_and_start(
                    self._ctx, self.consumer, ended, claimed.messages, claimed.rows
                )
                self._start(step)
            run_after_commit(self._ctx, confirmed.saved + step.saved)
        finally:
            step.unrecorded += confirmed.unrecorded + self._record_aside(aside)
            self._dispose_of(step, now)
            if give_up_at and (not self.busy or now >= give_up_at):
                self.stopped.set()

    def _set_aside(self, ended: list[Ended]) -> tuple[list[Ended], list[Ended]]:
        """The outcomes that this thread records, and those of a burst that another does."""
        if len(ended) < _BURST or not self._ctx.parallel_writes:
            return ended, []
        # Freeing a limit's slot and taking it again must share a write, or the two would conflict.
        limited = [end for end in ended if end.job and end.job.spec.limit]
        return limited, [end for end in ended if not (end.job and end.job.spec.limit)]

    def _record_aside(self, ended: list[Ended]) -> list[Ended]:
        """The store then has work while handlers run. Returns what the call before could not do."""

        def record() -> list[Ended]:
            try:
                step = finish_and_start(self._ctx, self.consumer, ended, [])
                run_after_commit(self._ctx, step.saved)
                return step.unrecorded
            except Exception:
                log.exception("Outcomes were not recorded, and will be tried again")
                return ended

        left: list[Ended] = []
        if self._recording and (ended or self._recording.done()):
            left, self._recording = self._recording.result(), None
        if ended:
            self._recording = self._recorder.submit(record)
            self._recording.add_done_callback(lambda _: self._executor.woken.set())
        return left

    def _claim(self, now: Instant) -> Claimed:
        due = {queue for queue, at in self._receiver.due().items() if at <= now}
        at_gates, admitted, asked = self._gates.open_queues(), list[Message](), []
        for pool, free in self._free(due | at_gates).items():
            queues: list[str] = []
            for queue in pool.queues:
                # A job at a gate goes first, unless a more urgent queue may need its slot.
                if queue in at_gates and not queues:
                    admitted += (taken := self._gates.take(queue, free))
                    free -= len(taken)
                if queue in due:
                    queues.append(queue)
            if queues and free:
                asked.append(Pool(tuple(queues), free))
        claimed = self._receiver.claim(asked, now, self._leases(now)) if asked else Claimed()
        claimed.messages[:0] = admitted
        return claimed

    def _leases(self, now: Instant) -> Leases:
        default = self.consumer.default_timeout
        if (tasks := self._executor.ready_tasks()) is not self._terms[0]:
            terms = {
                name: encode_terms(task.retry, task.timeout or default, self.consumer.node)
                for name, task in tasks.items()
            }
            self._terms = tasks, terms
        return Leases(self._terms[1], now + self.consumer.lease_for(default), self._ctx.token())

    def _start(self, step: Step) -> None:
        now = self._ctx.clock.now()
        # If this process or the store has stalled, a lease may be over, or too near it to renew.
        soon = now + (self.consumer.renewable_lease or 0) // 3
        fresh = [w for w in step.started if now < w.lease.deadline and soon < w.lease.until]
        left = set(step.started).difference(fresh)
        try:
            if fresh:
                self.attempts.start(fresh)
        except Exception:
            log.exception("%d jobs could not be started, and will be tried again", len(fresh))
            left.update(fresh)
        step.unrecorded += [Ended(w.token, None, w.job) for w in step.started if w in left]

    def _dispose_of(self, step: Step, now: Instant) -> None:
        if step.unrecorded:
            self._unrecorded += step.unrecorded
            self._record_at = now + _RECORD_AGAIN_AFTER
        receiver = self._receiver
        self._gates.after_commit(step.gated, now)
        longest = receiver.longest_hold if self.accepting else 0
        overdue = [] if longest is None else self._gates.take_older(now - longest)
        receiver.at_gates = len(self._gates)
        receiver.set_free_slots(self.accepting * max(self._slots - len(self.attempts.running), 0))
        receiver.give_back(step.later + overdue)
        receiver.fail(step.failed)
        receiver.fail(step.unreadable, transient=False)
        receiver.acknowledge(step.done)

    def next_step_at(self) -> Instant | None:
        """When there will be something to do, unless an attempt ends or a message comes first."""
        due = {**self._receiver.due(), **dict.fromkeys(self._gates.open_queues(), 0)}
        times = (
            *(due.get(queue) for pool in self._free(due) for queue in pool.queues),
            self.attempts.next_deadline(),
            self._record_at if self._unrecorded else None,
        )
        return min((time for time in times if time is not None), default=None)

    def wait(self) -> None:
        now = self._ctx.clock.now()
        latest = now + LONGEST_WAIT
        until = now if self._executor.woken.is_set() else self.next_step_at()
        self._executor.wait(latest if until is None else min(until, latest))

    def stop(self, grace: Grace) -> None:
        """Start nothing more, and interrupt what outlasts the grace. Any thread may call this."""
        self.accepting, self.attempts.node_is_stopping = False, True
        self._stop = self._ctx.clock.now() + grace.length, grace.spares_single_attempts
        self._executor.woken.set()

    def _free(self, queues: Iterable[str]) -> dict[Pool, int]:
        """The pools of these queues that have free slots, and how many."""
        if not self.accepting:
            return {}
        running = Counter(work.job.spec.route for work in self.attempts.running)
        pools = dict.fromkeys(self._pool_of[q] for q in sorted(queues) if q in self._pool_of)
        free = {pool: pool.slots - sum(running[q] for q in pool.queues) for pool in pools}
        return {pool: count for pool, count in free.items() if count > 0}
