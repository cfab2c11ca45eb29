"""Flags and durations as the library takes them, and waiting in a thread or a task until something is true."""

import asyncio
import contextlib
import math
import queue
import threading
import time
from collections.abc import Callable
from typing import Protocol

from . import _native
from .errors import Invalid

_CENTURY = 100 * 365 * 86400


def flag(wanted: bool, bit: int) -> int:
    return bit if wanted else 0


def checked(seconds: float) -> float:
    if not seconds >= 0:
        raise Invalid(f"a duration must be a number of seconds that is not negative, and this is {seconds!r}")
    return seconds


def wait_ms(seconds: float) -> int:
    """A wait as the library takes it."""
    return _native.FOREVER if checked(seconds) > _CENTURY else math.ceil(seconds * 1000)


def setting_ms(seconds: float | None) -> int:
    """A duration that has a default. The library takes 0 for that, so the shortest is a millisecond."""
    return 0 if seconds is None else wait_ms(seconds) or 1


def ttl_ms(seconds: float | None) -> int:
    """The library takes 0 for a key that never expires."""
    return 0 if seconds == math.inf else setting_ms(seconds)


class Deadline:
    def __init__(self, seconds: float | None) -> None:
        self._end = math.inf if seconds is None else time.monotonic() + checked(seconds)

    def left(self) -> float:
        return max(self._end - time.monotonic(), 0)


class Sleeper(Protocol):
    """One sleep. A wake that comes first ends it too."""

    def wake(self) -> None: ...

    async def sleep(self, seconds: float) -> None: ...


class ThreadSleeper:
    def __init__(self) -> None:
        self._wakes: queue.SimpleQueue[None] = queue.SimpleQueue()

    def wake(self) -> None:
        self._wakes.put(None)

    async def sleep(self, seconds: float) -> None:
        with contextlib.suppress(queue.Empty):
            self._wakes.get(timeout=seconds if seconds < threading.TIMEOUT_MAX else None)


class TaskSleeper:
    def __init__(self) -> None:
        self._woken: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def wake(self) -> None:
        if not self._woken.done():
            self._woken.set_result(None)

    async def sleep(self, seconds: float) -> None:
        timer = self._woken.get_loop().call_later(seconds, self.wake) if seconds < _CENTURY else None
        try:
            await self._woken
        finally:
            if timer:
                timer.cancel()


class Condition:
    """As threading.Condition, for tasks too. It has no lock that a fork or a signal handler could find held."""

    def __init__(self, kind: Callable[[], Sleeper]) -> None:
        self._kind = kind
        self._sleepers: set[Sleeper] = set()

    def notify_all(self) -> None:
        for sleeper in self._sleepers.copy():
            sleeper.wake()

    async def wait_for(self, predicate: Callable[[], object], deadline: Deadline) -> bool:
        if predicate():
            return True
        while left := deadline.left():
            sleeper = self._kind()
            self._sleepers.add(sleeper)
            try:
                # From here on a change wakes the sleeper, so none can slip in after this look.
                if predicate():
                    return True
                await sleeper.sleep(left)
            finally:
                self._sleepers.discard(sleeper)
            if predicate():
                return True
        return False
