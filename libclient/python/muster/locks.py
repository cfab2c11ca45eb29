"""Locks, semaphores and elections."""

import asyncio
import sys
import threading
from collections.abc import Callable
from typing import Any

from . import _native
from ._connection import Caller, Connection, log, options
from ._modes import Asyncio, Blocking, Resource, factory, operation
from ._waiting import Deadline, wait_ms
from .errors import Busy, Closed, Invalid, LockLost, SessionEnded, UnknownOutcome
from .periods import AsyncAttempt, Attempt, period_of
from .records import Value
from .transactions import Condition, if_lock


class _Claim:
    """One wait for a lock, and the holding that follows. Each has a handle of its own in the library."""

    def __init__(self, lock: "BaseLock", connection: Connection) -> None:
        self.lock = lock
        self.connection = connection
        self.user = lock._user()
        self.over = False
        config = (connection.listen(self), lock._value, lock._limit, lock._shared)
        self.handle: _native.Handle = _native.lock_open(connection.handle, lock.key, config)

    def receive(self, news: Any) -> None:
        """Hears that the lock is lost, or that the client is closed."""
        if self.over:
            return
        self.over = True
        self.connection.claims_changed.notify_all()
        if self.lock._claim is self:
            self.lock._interrupt()
        if isinstance(news, Closed):
            return
        if self.lock._on_lost is not None:
            self.connection.call_soon(self.lock._on_lost)
        log.warning("the lock %r is lost", self.lock.key)

    def token(self) -> int:
        try:
            return 0 if self.over else _native.lock_token(self.handle)
        except Closed:
            return 0

    async def wait_lost(self, deadline: Deadline) -> bool:
        return await self.connection.claims_changed.wait_for(lambda: not self.token(), deadline)

    def end(self) -> None:
        """Leaves the queue or releases the lock, with no wait for the agent."""
        self.over = True
        _native.close(self.handle)
        if self.connection.claims.get(self.lock) is self:
            del self.connection.claims[self.lock]
        self.connection.claims_changed.notify_all()


class BaseLock(Resource):
    def __init__(
        self,
        client: Caller,
        key: str,
        value: Value = b"",
        *,
        wait: float | None = None,
        limit: int = 1,
        shared: bool = False,
        on_lost: Callable[[], object] | None = None,
    ) -> None:
        """Makes a lock, to take with `with` or `acquire`. One whose holder publishes a `value` is an election.

        `with` waits its turn for up to `wait` seconds, by default without limit, and then raises Busy. Up to `limit`
        may hold the lock at once, or any number who ask for it `shared`. `on_lost` is called if it is lost.

        As a threading.Lock, the object has one holder at a time, and is not re-entrant.
        """
        if limit < 1:
            raise Invalid("a lock's limit must be at least 1")
        self.key = key
        self._client = client
        self._value = value
        self._wait = wait
        self._limit = limit
        self._shared = bool(shared)
        self._on_lost = on_lost
        self._claim: _Claim | None = None

    @property
    def held(self) -> bool:
        """Whether it is safe to act on the lock at this moment."""
        claim = self._claim
        return claim is not None and claim.token() != 0

    @property
    def token(self) -> int:
        """The fencing token, which is above all earlier ones. It raises LockLost unless the lock is `held`."""
        claim = self._claim
        if claim is not None and (token := claim.token()):
            return token
        raise LockLost(f"the lock {self.key!r} is not held")

    @property
    def condition(self) -> Condition:
        """Makes a write depend on this grant of the lock."""
        return if_lock(self.key, self.token)

    @property
    def time_left(self) -> float:
        """For how many seconds nobody else can be granted the lock. After a loss, that is the time left to stop."""
        claim = self._claim
        try:
            return max(_native.lock_deadline_ms(claim.handle) - _native.now_ms(), 0) / 1000 if claim else 0
        except Closed:
            return 0

    @operation
    async def acquire(self, wait: float | None = None) -> bool:
        """Waits its turn for up to `wait` seconds, by default the lock's own, and gives whether it has the lock."""
        if wait is True:
            raise TypeError("`wait` is in seconds; to wait without limit, leave it out")
        try:
            await self._acquire(self._wait if wait is None else wait)
        except Busy:
            return False
        return True

    @operation
    async def release(self) -> None:
        """Lets the next in line have the lock. It raises LockLost if the lock was lost first."""
        await self._release()

    @operation
    async def wait_lost(self, timeout: float | None = None) -> bool:
        """Sleeps until the lock is no longer held or the timeout passes, and gives whether it is no longer held."""
        claim = self._claim
        return claim is None or await claim.wait_lost(Deadline(timeout))

    @operation
    async def is_due(self, period: float, *, at: float | None = None) -> bool:
        """Whether the period has had no run, as `once_per` would find. It records nothing, and needs no lock."""
        claim = _Claim(self, self._client._connected())
        try:
            arguments = (claim.handle, *period_of(period, at))
            result = await claim.connection.request(_native.once_begin, arguments, options(flags=_native.DRY_RUN))
            return result.succeeded
        finally:
            claim.end()

    async def _open(self) -> None:
        await self._acquire(self._wait)

    async def _close(self, error: BaseException | None) -> None:
        try:
            await self._release()
        except LockLost:
            if error is None:
                raise

    def _user(self) -> object:
        """The thread or task that is calling."""
        return threading.current_thread()

    def _interrupt(self) -> None:
        """Stops the work that is being done under the lock, if that is possible."""

    async def _acquire(self, wait: float | None) -> None:
        deadline = Deadline(wait)
        connection = self._client._connected()
        earlier = self._claim
        if earlier is not None and earlier.over and earlier.user == self._user():
            # Only its user can release it, so the wait below would never end.
            raise LockLost(f"the lock {self.key!r} was lost; release it before taking it again")
        claim = _Claim(self, connection)
        try:
            # Another thread or task may be using this object.
            if not await connection.claims_changed.wait_for(
                lambda: connection.claims.setdefault(self, claim) is claim or claim.over, deadline
            ):
                raise Busy(f"the lock {self.key!r} is held or awaited through this same object")
            await self._join_queue(claim, deadline)
            self._claim = claim
        except BaseException:
            claim.end()
            raise

    async def _join_queue(self, claim: _Claim, deadline: Deadline) -> None:
        while True:
            arguments = (claim.handle, wait_ms(deadline.left()))
            try:
                await claim.connection.request(_native.lock_acquire, arguments, options())
                return
            except SessionEnded:
                # The wait lost its place with the session, and nothing was held, so it starts again in the next.
                if not deadline.left():
                    raise

    async def _release(self) -> None:
        claim, self._claim = self._claim, None
        if claim is None:
            raise Invalid(f"the lock {self.key!r} has not been acquired")
        try:
            await claim.connection.request(_native.lock_release, (claim.handle,), options())
        except UnknownOutcome:
            pass  # The library goes on releasing it.
        except (SessionEnded, Closed) as error:
            raise LockLost(f"the lock {self.key!r} is not held: {error}") from None
        finally:
            claim.end()


class Lock(BaseLock, Blocking):
    """What `Client.lock` gives. Leaving the `with` block raises LockLost if the lock was lost meanwhile."""

    once_per = factory(Attempt)


class AsyncLock(BaseLock, Asyncio):
    """What `AsyncClient.lock` gives. If it is lost, the `async with` block is cancelled, and raises LockLost."""

    once_per = factory(AsyncAttempt)

    _task: "asyncio.Task[Any] | None" = None  # The one that is inside the block.
    _interrupted = False

    async def __aenter__(self) -> "AsyncLock":
        await self._open()
        self._task = asyncio.current_task()
        self._interrupted = False
        # The loss can be delivered together with the grant, before this task has run again.
        if self._claim is not None and self._claim.over:
            await self.__aexit__(None, None, None)
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        task, self._task = self._task, None
        if self._interrupted and task is not None:
            also_cancelled_from_outside = sys.version_info >= (3, 11) and task.uncancel() > 0
            if isinstance(error, asyncio.CancelledError) and not also_cancelled_from_outside:
                error = None
        await self._close(error)

    def _user(self) -> object:
        return asyncio.current_task()

    def _interrupt(self) -> None:
        if self._task is not None:
            self._interrupted = True
            self._task.cancel()
