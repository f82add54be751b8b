"""The fields of a job that is sent to a URL."""

from pydantic import StrictStr

from duebell.model.fields import Request
from duebell.model.spec import Webhook


class WebhookFields(Request):
    url: StrictStr | None = None
    method: StrictStr | None = None
    headers: dict[StrictStr, StrictStr] | None = None

    def webhook(self) -> Webhook | None:
        if self.url is None:
            return None
        return Webhook(self.url, self.method or "POST", tuple((self.headers or {}).items()))
