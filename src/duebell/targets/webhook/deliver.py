"""Send a job to a URL, signed as Standard Webhooks specifies."""

import ssl
from collections.abc import Sequence
from hashlib import sha256
from urllib.parse import urlsplit

import standardwebhooks

from duebell.base.errors import Unavailable
from duebell.base.time import HOUR, SECOND, to_datetime
from duebell.base.version import VERSION
from duebell.engine.context import Context
from duebell.engine.security.signing_secrets import active_secrets
from duebell.model.attempts.report import Report
from duebell.model.attempts.run import Run
from duebell.model.attempts.work import Work
from duebell.model.job import Job, Outcome
from duebell.model.job_spec import JobSpec, TaskTerms
from duebell.model.retry import RetryPolicy
from duebell.targets.webhook.address_policy import AddressRejected, Network
from duebell.targets.webhook.http import NETWORK_ERRORS, send_request
from duebell.targets.webhook.responses import to_report

# The waits add up to about a day.
_DEFAULTS = TaskTerms(
    RetryPolicy(attempts=17, backoff=10 * SECOND, max_backoff=4 * HOUR), timeout=30 * SECOND
)
# The rest is for ending by itself, before the consumer abandons the attempt.
_SHARE_OF_TIMEOUT = 0.95


class WebhookTarget:
    def __init__(self, ctx: Context, allowed: Sequence[Network]) -> None:
        self._ctx = ctx
        self._allowed = allowed

    def defaults(self, spec: JobSpec) -> TaskTerms:
        return _DEFAULTS

    def run(self, work: Work, run: Run) -> Report:
        target = work.job.spec.webhook
        assert target is not None
        body = bytes(work.payload)
        if target.method in ("GET", "DELETE") and body == b"null":
            body = b""
        try:
            headers = dict(target.headers) | self._own_headers(work.job, body)
        except Unavailable as error:
            return Report(Outcome.FAILED, error=f"The signing secrets could not be read: {error}")
        host = urlsplit(target.url).netloc
        seconds = max(run.time_left.total_seconds() * _SHARE_OF_TIMEOUT, 0.001)
        try:
            response = send_request(target, headers, body, self._allowed, seconds)
        except AddressRejected as error:
            return Report(Outcome.REJECTED, error=f"url: {error}")
        except TimeoutError:
            return Report(Outcome.TIMED_OUT, error=f"Timed out waiting for {host}")
        except (*NETWORK_ERRORS, ValueError) as error:
            return Report(Outcome.FAILED, error=f"No answer from {host}: {_cause(error)}")
        return to_report(target, response, self._ctx.clock.now())

    def _own_headers(self, job: Job, body: bytes) -> dict[str, str]:
        secrets = active_secrets(self._ctx)
        id, now = _webhook_id(job), self._ctx.clock.now() // SECOND
        signatures = (
            standardwebhooks.Webhook(item.secret).sign(id, to_datetime(now * SECOND), body)
            for item in secrets
        )
        return {
            **({"Content-Type": "application/json"} if body else {}),
            "User-Agent": f"Duebell/{VERSION}",
            "Connection": "close",
            "webhook-id": id,
            "webhook-timestamp": str(now),
            "webhook-signature": " ".join(signatures),
        }


def _webhook_id(job: Job) -> str:
    # A job's id may hold a dot, which separates the parts that are signed.
    return f"msg_{sha256(job.idempotency_key.encode()).hexdigest()[:32]}"


def _cause(error: BaseException) -> str:
    """Never the exception's own message, which may quote the request or the answer."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate was refused ({getattr(error, 'verify_message', 'not valid')})"
    return (isinstance(error, OSError) and error.strerror) or type(error).__name__
