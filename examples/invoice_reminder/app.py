"""Remind a customer three days after an invoice is issued, unless it has been paid by then."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from duebell import App, Client, Conflict, NotFound, Retry, Run

app = App()

external_queues: dict[str, str] = {}
"""Stands in for a mail service that sends one message for each idempotency key."""


@dataclass
class Invoice:
    number: int
    email: str


@app.task("invoice.remind", retry=Retry(attempts=8))
def remind(invoice: Invoice, run: Run) -> None:
    # A job can run twice. Its key stays the same, so the customer still gets one message.
    external_queues.setdefault(
        run.idempotency_key, f"{invoice.email}: invoice {invoice.number} is due"
    )


def on_issued(invoice: Invoice) -> None:
    # An id of our own means that there is nothing to store. Issuing again restarts the wait.
    remind.schedule(invoice, delay=timedelta(days=3), id=f"remind-{invoice.number}", replace=True)


def on_paid(invoice: Invoice) -> None:
    with Client() as client, suppress(Conflict, NotFound):  # Too late: the reminder has gone.
        client.jobs.cancel(f"remind-{invoice.number}")
