"""Its module has the same name as the example's, which must not make them one owner."""

from decimal import Decimal

from duebell import App

app = App()


@app.cron("*/2 * * * * *", payload={"price": Decimal("0.1234567890123456789012")}, paused=True)
@app.task("tick", queue="ticker")
def tick(payload, run):
    return {"schedule": run.schedule_id, "price": str(payload["price"])}
