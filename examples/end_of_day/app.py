"""Close the books each weekday evening: a schedule whose job is a chain.

count north ─┐
             ├─> close ─> announce
count south ─┘     └────> alert, if the day cannot be closed
"""

from duebell import App, GiveUp, Run

app = App()

tills = {"north": [1200, 450], "south": [800]}
"""Each shop's sales, in cents."""
chat: list[str] = []


@app.task("till.count")
def count(shop: str, run: Run) -> int:
    if shop not in tills:
        raise GiveUp(f"the {shop} till has not reported")
    return sum(tills[shop])


@app.task("books.announce")
def announce(payload: None, run: Run) -> None:
    [total] = run.results
    # Every job in the chain sees the run's own time, however late it starts.
    chat.append(f"{run.local_time:%A} closed at ${total / 100:.2f}")


@app.task("books.alert")
def alert(payload: None, run: Run) -> None:
    assert run.failure is not None
    chat.append(f"{run.local_time:%A} is still open: {run.failure.reason}")


@app.cron(
    "0 18 * * MON-FRI",
    timezone="America/New_York",
    job={
        "needs": [count.job("north"), count.job("south")],
        "then": [announce.job(None)],
        "on_failure": [alert.job(None)],
    },
)
@app.task("books.close")
def close(payload: None, run: Run) -> int:
    return sum(run.results)
