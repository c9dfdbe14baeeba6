"""Which workflow tasks a worker takes: those of runs under way at once, and others while it has CPU to spare.

A worker that starts a whole burst makes every step slow. Slow steps heartbeat, time out and are replayed,
which makes them slower still. Left in Temporal's queue, a run costs nothing, and another worker may take it.
"""

import asyncio
import time

from temporalio.worker import (
    CustomSlotSupplier,
    SlotMarkUsedContext,
    SlotPermit,
    SlotReleaseContext,
    SlotReserveContext,
)

_CALM = 0.008  # A timer that fires later than this means that other work is queued for the event loop.
_GLANCE = 0.01
_PATIENCE = 1.0  # A worker that is never calm still takes a run this often.


class Admission(CustomSlotSupplier):
    def __init__(self, slots: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._free = asyncio.Semaphore(slots)

    async def reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit:
        if not ctx.is_sticky:
            await until_calm()
        await self._free.acquire()
        return SlotPermit()

    def try_reserve_slot(self, ctx: SlotReserveContext) -> None:
        """Only eager starts ask, and Perdure makes none."""

    def mark_slot_used(self, ctx: SlotMarkUsedContext) -> None:
        pass

    def release_slot(self, ctx: SlotReleaseContext) -> None:
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._free.release)  # The SDK calls from its own threads.


async def until_calm() -> None:
    began = time.monotonic()
    while (asked := time.monotonic()) < began + _PATIENCE:
        await asyncio.sleep(_GLANCE)
        if time.monotonic() - asked < _GLANCE + _CALM:
            return
