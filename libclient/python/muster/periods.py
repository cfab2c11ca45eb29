"""Work that many hosts try, and one is to do in each period."""

import contextlib
import math
from typing import TYPE_CHECKING

from . import _native
from ._connection import Fields, options
from ._modes import Asyncio, Blocking, Resource
from ._waiting import checked, wait_ms
from .errors import Closed, ConditionFailed, Invalid, LockLost, UnknownOutcome
from .records import Run

if TYPE_CHECKING:
    from .locks import BaseLock


def period_of(period: float, at: float | None) -> Fields:
    """A period, and a time in it, as the library takes them."""
    return wait_ms(period), 0 if at is None else math.floor(checked(at) * 1000)


def exit_status_of(error: BaseException | None) -> int:
    code = error.code if isinstance(error, SystemExit) else error
    if code is None:
        return 0
    return code if isinstance(code, int) else 1


class BaseAttempt(Resource):
    _due: bool | None = None
    previous: Run | None = None

    def __init__(self, lock: "BaseLock", period: float, *, at: float | None = None) -> None:
        """With the lock held, begins the period's one run, unless it has had one. Do the work only if `due`.

        Periods count from 1970 on this host's clock, and `at` is a time in the one that is meant, by default now.
        The end of the block records the run's exit status: 0, or after an exception 1. Either way the period is used.
        """
        if lock._claim is None:
            raise Invalid(f"the lock {lock.key!r} has not been acquired")
        self._claim = lock._claim
        self._period = period_of(period, at)

    @property
    def due(self) -> bool:
        """Whether to do the work. The attempt itself is true if so."""
        if self._due is None:
            raise Invalid("the attempt has not begun; use `once_per` in a `with` block")
        return self._due

    def __bool__(self) -> bool:
        return self.due

    async def _open(self) -> None:
        claim = self._claim
        # After a loss the request would wait for this very lock's release.
        if not claim.token():
            raise LockLost(f"the lock {claim.lock.key!r} is not held")
        try:
            result = await claim.connection.request(_native.once_begin, (claim.handle, *self._period), options())
        except ConditionFailed as error:
            raise LockLost(*error.args) from None
        self._due, self.previous = result.succeeded, result.one

    async def _close(self, error: BaseException | None) -> None:
        if not self.due:
            return
        arguments = (self._claim.handle, True, exit_status_of(error))
        if not self._claim.token():
            # A request would wait for this very lock's release.
            return self._claim.connection.send(_native.once_end, *arguments)
        # After a timeout the library goes on recording it. With the client closed, the run shows as abandoned.
        with contextlib.suppress(UnknownOutcome, Closed):
            await self._claim.connection.request(_native.once_end, arguments, options())


class Attempt(BaseAttempt, Blocking):
    """What `Lock.once_per` gives."""


class AsyncAttempt(BaseAttempt, Asyncio):
    """What `AsyncLock.once_per` gives."""
