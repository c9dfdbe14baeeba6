"""One peer's queue of objects to look at."""

import asyncio
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class WorkQueue(Generic[T]):
    """Repeats merge, and no item is with two workers at once."""

    def __init__(self) -> None:
        self._ready: asyncio.Queue[T] = asyncio.Queue()
        self._waiting: set[T] = set()
        self._taken: set[T] = set()
        self._timers: dict[T, asyncio.TimerHandle] = {}

    @property
    def is_idle(self) -> bool:
        """Retries that are not yet due do not count."""
        return not self._waiting and not self._taken

    def put(self, item: T) -> None:
        if timer := self._timers.pop(item, None):
            timer.cancel()
        if item not in self._waiting:
            self._waiting.add(item)
            if item not in self._taken:
                self._ready.put_nowait(item)

    def put_later(self, item: T, seconds: float) -> None:
        if item not in self._waiting and item not in self._timers:
            self._timers[item] = asyncio.get_running_loop().call_later(seconds, self.put, item)

    async def take(self) -> T:
        item = await self._ready.get()
        self._waiting.remove(item)
        self._taken.add(item)
        return item

    def done(self, item: T) -> None:
        self._taken.remove(item)
        if item in self._waiting:
            self._ready.put_nowait(item)
