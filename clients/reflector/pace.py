"""The rate limit for one peer."""

import asyncio
import time


class Pace:
    """Lets `rate` requests through a second, and one second's worth at once."""

    def __init__(self, rate: float) -> None:
        self._interval = 1 / rate
        self._due = float("-inf")

    async def wait(self) -> None:
        now = time.monotonic()
        self._due = max(self._due, now - max(1, self._interval)) + self._interval
        if self._due > now:
            await asyncio.sleep(self._due - now)
