"""Patient retries that log one line when a server goes away and one when it is back."""

import asyncio
import random

import structlog

log = structlog.get_logger()


class Outage:
    """One per server, shared by every loop that talks to it."""

    def __init__(self, server: str) -> None:
        self._server = server
        self._causes: set[str] = set()

    def failed(self, cause: str) -> None:
        if cause not in self._causes and len(self._causes) < 20:
            self._causes.add(cause)
            log.warning(f"cannot reach {self._server}; retrying", cause=cause)

    def over(self) -> None:
        if self._causes:
            self._causes.clear()
            log.info(f"reached {self._server}")


async def back_off(failures: int, *, first: float = 0.25, most: float = 10) -> None:
    await asyncio.sleep(min(most, first * 2 ** min(failures, 16)) * random.uniform(0.7, 1))
