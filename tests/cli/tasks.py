from typing import Any

from duebell import App, GiveUp, Run

app = App()


@app.task("echo")
def echo(payload: Any, run: Run) -> Any:
    return payload


@app.task("fail")
def fail(message: str, run: Run) -> None:
    raise GiveUp(message)
