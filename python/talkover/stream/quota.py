"""A limit on how often something may happen."""

import time
from collections import deque


class Quota:
    """At most `per_minute` times in any minute."""

    def __init__(self, per_minute: int) -> None:
        self.per_minute = per_minute
        self._times: deque[float] = deque(maxlen=per_minute)

    def take(self) -> float:
        """Count one and give 0, or count nothing and give the seconds until there is room."""
        times, now = self._times, time.monotonic()
        if len(times) == self.per_minute and (wait_s := times[0] + 60 - now) > 0:
            return wait_s
        times.append(now)
        return 0
