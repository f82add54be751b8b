"""Send every reader a weekly digest, no faster than the mail service allows."""

from datetime import UTC, datetime

from duebell import App, Run

app = App()

readers = ["ada", "brian", "cleo", "dev", "edith"]
sent: dict[str, datetime] = {}


@app.task("digest.send")
def send(reader: str, run: Run) -> None:
    sent[reader] = datetime.now(UTC)


@app.cron("0 8 * * MON")
@app.task("digest.fan_out")
def fan_out(payload: None, run: Run) -> None:
    for reader in readers:
        send.schedule(
            reader,
            # If this handler dies halfway and runs again, it finds the jobs that it has made.
            id=f"digest-{run.scheduled_for:%Y-%m-%d}-{reader}",
            limit={"key": "mail", "rate": 2, "per": "1m"},
        )
