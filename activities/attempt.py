"""Heartbeats for one attempt of an activity, and a fence that closes once Temporal may have given it up."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

from temporalio import activity
from temporalio.client import AsyncActivityCancelledError
from temporalio.service import RPCError

from clients.fence import fenced
from resources.errors import Passing

BEAT = 2.0


def _stalled() -> Passing:
    return Passing("TimedOut", "The worker stalled, so it left this step to another attempt.")


async def _confirm(info: activity.Info) -> None:
    """A task that looks old lay in a frozen process, or the clocks differ. Only Temporal can tell which."""
    handle = activity.client().get_async_activity_handle(task_token=info.task_token)
    try:
        await handle.heartbeat(rpc_timeout=timedelta(seconds=2 * BEAT))
    except (RPCError, AsyncActivityCancelledError):
        raise _stalled() from None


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
            raise _stalled()

    async def beat() -> None:
        nonlocal last_beat
        while True:
            # Most steps end before the first beat, and so cost no extra call to Temporal.
            await asyncio.sleep(BEAT)
            if lapsed():
                return
            last_beat = time.monotonic()
            activity.heartbeat()

    if longest_gap and (datetime.now(UTC) - info.started_time).total_seconds() > BEAT:
        await _confirm(info)
    beating = asyncio.create_task(beat()) if longest_gap else None
    try:
        with fenced(still_ours):
            async with asyncio.timeout(allowed):
                yield
    finally:
        if beating:
            beating.cancel()
