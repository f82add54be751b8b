"""A job's record. The rules that change it are in `job_transitions`."""

from msgspec import Raw, Struct, field

from duebell.base import bounds
from duebell.base.jsontext import NULL
from duebell.base.time import SECOND, Duration, Instant
from duebell.model.batch import Ending, Membership, members_of
from duebell.model.call_times import CallTimes
from duebell.model.job_spec import JobSpec
from duebell.model.job_states import (
    FAILURES,
    FINISHED,
    UNCOUNTED,
    AfterCommitStep,
    Hold,
    Outcome,
    Reason,
    State,
)
from duebell.model.monitoring import by_task, error_groups
from duebell.model.notes import Progress
from duebell.model.record import JobColumns, Lane, Message, Place, Places, Record
from duebell.model.retry import RetryPolicy

# A message that is a second late, and a cold start after it, could take up this long.
_URGENT_WITHIN = 10 * SECOND
_NO_CALLS = CallTimes()


class Origin(Struct, frozen=True, omit_defaults=True):
    schedule_id: str
    timezone: str
    backfill: bool = False


class Failure(Struct, frozen=True):
    """What an `on_failure` job is told of the job that died."""

    job_id: str
    task: str | None
    reason: str
    error: str | None


class AttemptRecord(Struct, frozen=True, omit_defaults=True):
    """An attempt in its job's history."""

    number: int
    started_at: Instant
    finished_at: Instant | None = None
    outcome: Outcome | None = None
    error: str | None = None
    traceback: str | None = None
    execution: str | None = None
    """The ARN of the execution or the ECS task that it started."""
    progress: Progress | None = None
    output: int | None = None
    """Its lease's id, which names the row of its output, if it has any."""


class Lease(Struct, frozen=True, omit_defaults=True):
    id: int
    deadline: Instant
    """When the attempt times out."""
    until: Instant
    """When a sweep may take the job back."""
    retry: RetryPolicy
    """Only a consumer knows the task's policy, and a sweep needs it if the consumer dies."""
    stopping: bool = False
    """Its node has been told to stop, so losing the lease is not the job's fault."""
    node: str | None = None
    offered: bool = False
    """It was sent to a worker over HTTP, which has not yet shown that it got it."""


class Watch(Struct, frozen=True, omit_defaults=True):
    """Where an attempt at a registered target stands. `targets.watching` has the rules."""

    token: str
    """Sent with each call that could start the work, so that it starts once."""
    ends_by: Instant | None = None
    calls: int = 1
    call_at: Instant | None = None
    """When the next call is due. None while one is being made."""
    stopping_since: Instant | None = None
    silent_since: Instant | None = None
    """No call since then has told how the work stands."""
    error: str | None = None
    """Why not."""


class Job(Record, frozen=True, kw_only=True):
    kind = "job"

    spec: JobSpec
    nonce: str
    """Tells this job from earlier ones with the same id."""
    fingerprint: str | None = None
    """A hash of the request, to recognise it when it is sent again."""
    id_given: bool = False
    """Its id has a "~", like those that Duebell derives, but a caller chose it."""
    created_at: Instant
    calls: CallTimes = _NO_CALLS
    origin: Origin | None = None
    note: str | None = None
    traceparent: str | None = None
    group_epoch: int = 0
    """The group's epoch when the job was created. A later one cancels the job."""
    uses_blobs: bool = False
    """It is counted among the users of the blobs that it names."""

    state: State
    scheduled_for: Instant
    run_at: Instant
    """When the next attempt is due, or the last one was."""
    due_since: Instant | None = None
    """What the next attempt's lateness counts from, where `run_at` would mislead."""
    start_by: Instant | None = None
    ticket: int
    """Changes whenever the job is rescheduled. A message with another ticket is stale."""
    dispatches: int = 0
    """How many messages have been sent for this ticket."""
    wake_at: Instant | None = None
    hold: Hold | None = None
    released: bool = field(default=False, name="invited")
    """The job was released from its limit's wait list. Stored as "invited"."""

    linked_from: str | None = None
    """The job that needs this one, or that this one follows."""
    prerequisites: tuple[str, ...] = ()
    follow_ups: tuple[str, ...] = ()
    inherited: tuple[Raw, ...] = ()
    """The result of the job that this one follows."""
    inherited_blob: str | None = None
    """The blob that holds it instead, when it is large."""
    inherited_error: str | None = None
    """Why it was not kept."""
    failure: Failure | None = None
    successor: "Job | None" = None
    """The job that takes this id when the running attempt ends."""
    predecessor: str | None = None
    """The id of the job that this one followed."""

    member: Membership | None = None
    batch_ending: Ending | None = None
    """For a batch's callback."""
    open_batches: tuple[str, ...] = ()
    """For a schedule's run, those that it has opened and that have not ended."""

    attempt: int = 0
    attempts: tuple[AttemptRecord, ...] = ()
    lease: Lease | None = None
    watch: Watch | None = None
    snoozes: int = 0
    interruptions: int = 0
    checkpoint: Raw = NULL
    checkpoint_blob: str | None = None
    """The blob that holds the checkpoint instead, when that is large."""
    replays: int = 0
    retrying_since: Instant | None = None
    """When an attempt first failed, until the job ends."""
    unknown_since: Instant | None = None
    cancel_requested: bool = False
    stop_requested: bool = False
    """The cancel is to stop the running attempt too."""
    cancel_reason: Reason | None = None
    """Why it was cancelled while it ran."""
    request_keys: tuple[str, ...] = ()
    """Hashes of the Idempotency-Keys of its latest replays and moves."""
    replaced: tuple[str, ...] = ()
    """The nonces of the latest jobs that had this id, so that no resend brings one back."""
    isolated: bool = False
    """An attempt was lost with its process, so later ones share a process with no other job."""

    finished_at: Instant | None = None
    result: Raw = NULL
    result_blob: str | None = None
    """The blob that holds the result instead, when that is large."""
    reason: Reason | None = None
    detail: str | None = None
    dead_group: str | None = None
    """The group that counts this dead job."""
    dismissed_at: Instant | None = None
    pending: tuple[AfterCommitStep, ...] = field(default=(), name="owed")
    """The after-commit steps still to do, in order. Stored as "owed"."""

    @property
    def finished(self) -> bool:
        return self.state in FINISHED

    @property
    def idempotency_key(self) -> str:
        if "~" in self.id and not self.id_given:
            # A derived id, such as a run's, names one piece of work however often it is created.
            return self.id
        # A long id is left out, so that other ids can be built on the key.
        return f"{self.id if len(self.id) <= bounds.NAME_LENGTH else ''}~{self.nonce}"

    @property
    def has_checkpoint(self) -> bool:
        return self.checkpoint_blob is not None or self.checkpoint != NULL

    @property
    def schedule_id(self) -> str | None:
        return self.origin.schedule_id if self.origin else None

    @property
    def error(self) -> str | None:
        return self.attempts[-1].error if self.attempts else None

    @property
    def result_error(self) -> str | None:
        """Why the result was not kept, which is the only error that a success can have."""
        return self.error if self.state is State.SUCCEEDED else None

    @property
    def ordinals(self) -> list[int]:
        """Each attempt's number, counted on through replays, which start `number` again at 1."""
        ordinals, before_replay = [], 0
        for last, attempt in zip((None, *self.attempts), self.attempts, strict=False):
            if last and attempt.number + (last.outcome in UNCOUNTED) <= last.number:
                before_replay += last.number
            ordinals.append(before_replay + attempt.number)
        return ordinals

    @property
    def failure_text(self) -> str:
        """Why the job died, or else its last error."""
        from_attempt = self.reason in (
            None,
            Reason.ATTEMPTS_EXHAUSTED,
            Reason.GAVE_UP,
            Reason.REJECTED,
        )
        return (self.error if from_attempt else self.detail) or ""

    @property
    def error_group(self) -> str:
        """The same for errors that differ only in their numbers and ids."""
        masked = error_groups.mask(self.failure_text)
        # A webhook has no task, so only its host tells its errors from another's.
        unnamed = self.spec.webhook is not None and self.spec.label not in masked
        return f"{masked} ({self.spec.label})" if unnamed else masked

    @property
    def raised_in(self) -> str | None:
        """Where the exception that killed the job was raised."""
        last = self.attempts[-1] if self.reason is Reason.ATTEMPTS_EXHAUSTED else None
        failed = last is not None and last.outcome is Outcome.FAILED
        return error_groups.raised_in(last.traceback) if last and failed else None

    @property
    def last_failed_at(self) -> Instant | None:
        return next((a.finished_at for a in reversed(self.attempts) if a.outcome in FAILURES), None)

    @property
    def due_at(self) -> Instant:
        """When the next attempt could first have started, or the last one could."""
        if self.due_since is not None:
            return self.due_since
        # A job that was submitted for a time in the past could not have started then. But a
        # schedule's run that was created late is late.
        on_schedule = self.origin is not None and not self.origin.backfill
        return self.run_at if on_schedule else max(self.run_at, self.created_at)

    @property
    def lateness(self) -> Duration | None:
        """How late the last attempt started, unless the job has been rescheduled since."""
        started = self.attempts[-1].started_at if self.attempts else None
        return None if started is None or started < self.run_at else max(started - self.due_at, 0)

    @property
    def listed_at(self) -> Instant:
        """The time that lists filter on."""
        return self.run_at if self.finished_at is None else self.finished_at

    def blobs(self) -> list[str]:
        named = self.spec.blobs()
        for blob in self.result_blob, self.inherited_blob, self.checkpoint_blob:
            if blob:
                named.append(blob)
        return named + self.successor.blobs() if self.successor else named

    def places(self) -> Places:
        if self.spec.is_probe and self.finished:
            # Ended jobs are counted from their lanes.
            return Places()
        lane = Lane.AFTER_COMMIT if self.pending else LANES[self.state]
        if self.wake_at is None and self.state is State.QUEUED:
            lane = Lane.QUEUED
        group = self.spec.group
        return Places(
            (lane, self.listed_at if self.wake_at is None else self.wake_at),
            None if group is None else (group, self.created_at),
            self._owner(),
            self._wait_list(),
        )

    def _owner(self) -> Place | None:
        if self.member:
            return members_of(self.member.batch), self.member.position
        return (runs_of(self.origin.schedule_id), self.scheduled_for) if self.origin else None

    def _wait_list(self) -> Place | None:
        if self.spec.limit and self.hold is Hold.LIMIT:
            return wait_list_of_limit(self.spec.limit.key), self.scheduled_for
        if self.hold is Hold.QUEUE_PAUSED:
            return wait_list_of_queue(self.spec.queue), self.scheduled_for
        if self.spec.is_internal:
            return None
        if self.dead_group is not None:
            return jobs_of_dead_group(self.dead_group), self.listed_at
        if self.unknown_since is not None and not self.finished:
            name = f"{self.spec.queue} {self.spec.label}"
            return by_task.UNHANDLED, by_task.position(name, self.unknown_since)
        if failed := self.retrying_since:
            return by_task.RETRYING, by_task.position(self.spec.label, failed)
        return None

    def message(self) -> Message | None:
        if self.watch and (call_at := self.watch.call_at):
            route = self.spec.route
            return Message(route, self.kind, self.id, self.ticket, call_at, self.dispatches)
        if self.state is not State.QUEUED:
            return None
        # A released job has been through its queue once already. Where a queue is ordered by due
        # time, this puts it ahead of the jobs that came after it, or with it.
        due = min(self.scheduled_for, self.run_at) - 1 if self.released else self.run_at
        route, alone = self.spec.route, bool(self.attempts) and self._may_harm_others()
        urgent = self.start_by is not None and self.start_by - self.run_at < _URGENT_WITHIN
        return Message(route, self.kind, self.id, self.ticket, due, self.dispatches, alone, urgent)

    def columns(self) -> JobColumns:
        spec = self.spec
        return JobColumns(
            self.state,
            spec.label,
            spec.queue,
            self.reason or self.hold,
            self.attempt,
            self.created_at,
            self.run_at,
            self.attempts[-1].started_at if self.attempts else None,
            self.finished_at,
            not (spec.relayed or spec.limit or spec.needs or self.isolated),
        )

    def _may_harm_others(self) -> bool:
        """Lambda cannot tell which job of a batch crashed it or stalled it, so all are suspect."""
        suspect = (Outcome.LEASE_LOST, Outcome.TIMED_OUT)
        was_suspect = self.isolated or any(a.outcome in suspect for a in self.attempts)
        return was_suspect and not self.spec.relayed


def runs_of(schedule_id: str) -> str:
    """The partition of the owner index that lists a schedule's runs."""
    return f"runs:{schedule_id}"


def jobs_of_dead_group(id: str) -> str:
    """The partition of the wait-list index that lists the group's jobs, by time of death."""
    return f"dead:{id}"


def wait_list_of_limit(key: str) -> str:
    return f"limit:{key}"


def wait_list_of_queue(name: str) -> str:
    return f"queue:{name}"


JOB_LISTS = (
    wait_list_of_limit(""),
    wait_list_of_queue(""),
    jobs_of_dead_group(""),
    by_task.RETRYING,
    by_task.UNHANDLED,
)
"""How the names begin of the partitions of the wait-list index that list jobs."""


# Queued and running share a lane, so that starting a job writes nothing to the index.
LANES = {
    State.SCHEDULED: Lane.SCHEDULED,
    State.QUEUED: Lane.ACTIVE,
    State.RUNNING: Lane.ACTIVE,
    State.WAITING: Lane.WAITING,
    State.SUCCEEDED: Lane.SUCCEEDED,
    State.DEAD: Lane.DEAD,
    State.CANCELLED: Lane.CANCELLED,
}
