"""Heartbeats for one attempt of an activity, and a fence that closes once Temporal may have given it up."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from temporalio import activity

from clients.fence import fenced
from resources.errors import Passing

BEAT = 2.0


@asynccontextmanager
async def attempt() -> AsyncIterator[None]:
    """Outside an activity, as when a benchmark calls a step directly, this does nothing."""
    if not activity.in_activity():
        yield
        return
    info = activity.info()
    started = last_beat = time.monotonic()
    allowed = info.start_to_close_timeout.total_seconds() * 0.9 if info.start_to_close_timeout else None
    longest_gap = info.heartbeat_timeout.total_seconds() - BEAT if info.heartbeat_timeout else None

    def lapsed() -> bool:
        return longest_gap is not None and time.monotonic() - last_beat > longest_gap

    def still_ours() -> None:
        if lapsed() or (allowed is not None and time.monotonic() - started > allowed):
            raise Passing("TimedOut", "The worker stalled, so it left this step to another attempt.")

    async def beat() -> None:
        nonlocal last_beat
        while True:
            # Most steps end before the first beat, and so cost no extra call to Temporal.
            await asyncio.sleep(BEAT)
            if lapsed():
                return
            last_beat = time.monotonic()
            activity.heartbeat()

    beating = asyncio.create_task(beat()) if longest_gap else None
    try:
        with fenced(still_ours):
            async with asyncio.timeout(allowed):
                yield
    finally:
        if beating:
            beating.cancel()
