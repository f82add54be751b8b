import time

from duebell.base.time import SECOND, Duration, Instant


class SystemClock:
    def now(self) -> Instant:
        return time.time_ns() // 1000

    def sleep(self, duration: Duration) -> None:
        time.sleep(duration / SECOND)
