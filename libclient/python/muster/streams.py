"""Iterators over what happens: changes to keys, leaders, and the session's states."""

import abc
import collections
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from . import _native
from ._connection import Caller, Connection, Fields, Function, options
from ._modes import Asyncio, Blocking, Resource, operation, run
from ._waiting import Condition, Deadline, flag
from .errors import Closed, Error, Invalid
from .records import Contender, Event, Result, State

T = TypeVar("T")

# Past this backlog the library stops the watch, and the agent's log holds the rest until the reader has caught up.
_MAX_BACKLOG_BYTES = 8 << 20
_BYTES_PER_ITEM = 600


class Subscription(abc.ABC):
    """A handle of the library's that gets news from when it has started until it ends. Dropping it closes it."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.changed = Condition(connection.sleeper)
        self.handle: _native.Handle | None = None
        self.started = False
        self.end: Error | None = None
        self.ticket = connection.listen(self)

    def start(self, function: Function, arguments: Fields, given: Fields) -> None:
        self.handle = function(self.connection.handle, *arguments, (self.ticket, *given))

    def check(self) -> None:
        """Raises if it has ended. Each caller gets an exception of its own, so that no traceback grows."""
        if self.end is not None:
            raise type(self.end)(*self.end.args)

    async def wait_until(self, predicate: Callable[[], object], deadline: Deadline) -> bool:
        """It raises if the subscription ends first."""
        if self.connection.inherited():
            raise Closed("this belongs to the parent process; make another in the child")

        def ready() -> bool:
            end = self.end  # It is read first, because all the news that came before it is then in.
            if predicate():
                return True
            if end is not None:
                self.check()
            return False

        return await self.changed.wait_for(ready, deadline)

    async def open(self, ready: Callable[[], object]) -> None:
        try:
            await self.wait_until(ready, Deadline(None))
        except BaseException:
            self.close()
            raise

    def receive(self, news: Any) -> None:
        if self.end is not None:
            return
        if isinstance(news, Result):
            self.started = True
        elif isinstance(news, Error):
            self.end = news
        else:
            self.take(news)
        self.changed.notify_all()

    @abc.abstractmethod
    def take(self, item: Any) -> None: ...

    def close(self) -> None:
        self.end = self.end or Closed("this has been closed")
        if self.handle is not None:
            _native.close(self.handle)
        if not self.connection.inherited():
            self.changed.notify_all()


class Backlog(Subscription):
    """Keeps the news for a reader. Each count has one side that writes it, so there is no lock."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._items: collections.deque[tuple[Any, int]] = collections.deque()
        self._bytes_in = 0
        self._bytes_out = 0
        self._paused = False

    def take(self, item: Any) -> None:
        kind, value = (item.type, item.value) if isinstance(item, Event) else (None, b"")
        self._bytes_in += _BYTES_PER_ITEM + len(value)
        self._items.append((item, self._bytes_in))
        if kind == "end":
            self.end = Closed("the history is complete")
        # A snapshot that is stopped starts over, so one that is larger than the limit would never be complete.
        elif self._bytes_in - self._bytes_out > _MAX_BACKLOG_BYTES and kind not in ("reset", "snapshot"):
            self._pause(True)
            self._paused = True

    async def next(self, timeout: float | None) -> Any:
        taken: list[Any] = []

        def take_one() -> bool:
            try:
                item, self._bytes_out = self._items.popleft()
            except IndexError:
                if self._paused:
                    self._paused = False
                    self._pause(False)
                return False
            taken.append(item)
            return True

        if not await self.wait_until(take_one, Deadline(timeout)):
            raise TimeoutError(f"nothing happened for {timeout} s")
        return taken[0]

    def close(self) -> None:
        super().close()
        self._items.clear()

    def _pause(self, paused: bool) -> None:
        try:
            if self.handle is not None:
                _native.watch_pause(self.handle, paused)
        except Closed:
            pass  # The reader hears of that through `end`.


class Stream(Resource, Generic[T]):
    def __init__(self, client: Caller) -> None:
        self._backlog = Backlog(client._connected())

    @operation
    async def next(self, timeout: float | None = None) -> T:
        """Waits for the next item. It raises TimeoutError if the timeout passes, and Closed after the last item."""
        return await self._backlog.next(timeout)  # type: ignore[no-any-return]

    def close(self) -> None:
        """Ends it, and any loop over it. Leaving a `with` block does so too, and so does dropping it."""
        self._backlog.close()

    async def _open(self) -> None:
        await self._backlog.open(lambda: self._backlog.started)

    async def _close(self, error: BaseException | None) -> None:
        self.close()

    async def _iterate(self) -> T:
        try:
            return await self._backlog.next(None)  # type: ignore[no-any-return]
        except Closed:
            if self._backlog.connection.inherited():
                raise
            raise StopAsyncIteration from None


class BlockingStream(Stream[T], Blocking):
    def __iter__(self) -> "BlockingStream[T]":
        return self

    def __next__(self) -> T:
        try:
            return run(self._iterate())
        except StopAsyncIteration:
            raise StopIteration from None


class AsyncStream(Stream[T], Asyncio):
    def __aiter__(self) -> "AsyncStream[T]":
        return self

    async def __anext__(self) -> T:
        return await self._iterate()


class BaseWatch(Stream[Event]):
    def __init__(
        self,
        client: Caller,
        path: str,
        *,
        exact: bool = False,
        snapshot: bool = False,
        from_revision: int | None = None,
        history: bool = False,
        locks: bool = False,
        timeout: float | None = None,
    ) -> None:
        """Yields each change at or below `path`, once and in order, through outages and new sessions.

        It starts now, or with a `snapshot` of the present keys, or at `from_revision`. With `history` it yields the
        kept events up to now, and ends. With `locks` as well, those are a delete for each contender that left a lock.
        With `exact` it watches that key alone.
        """
        if from_revision is not None and from_revision < 1:
            raise Invalid("revisions count from 1")
        super().__init__(client)
        flags = flag(exact, _native.EXACT) | flag(snapshot, _native.SNAPSHOT) | flag(history, _native.HISTORY)
        given = options(timeout, flags | flag(locks, _native.LOCKS), from_revision=from_revision or 0)
        self._backlog.start(_native.watch_open, (path, self._backlog.ticket), given)


class BaseLeaders(Stream[Contender | None]):
    def __init__(self, client: Caller, key: str, *, timeout: float | None = None) -> None:
        """Yields the leader of an election, now and after each change. None means that nobody leads."""
        super().__init__(client)
        self._backlog.start(_native.follow, (key, self._backlog.ticket), options(timeout))


class BaseStates(Stream[State]):
    def __init__(self, client: Caller) -> None:
        """Yields each state that the session enters from now on."""
        super().__init__(client)
        _native.client_state(self._backlog.connection.handle)  # This raises if the client is closed.
        self._backlog.started = True
        listeners = self._backlog.connection.state_listeners
        listeners.append(weakref.ref(self._backlog, listeners.remove))


class Watch(BaseWatch, BlockingStream[Event]):
    """What `Client.watch` gives."""


class AsyncWatch(BaseWatch, AsyncStream[Event]):
    """What `AsyncClient.watch` gives."""


class Leaders(BaseLeaders, BlockingStream[Contender | None]):
    """What `Client.follow` gives."""


class AsyncLeaders(BaseLeaders, AsyncStream[Contender | None]):
    """What `AsyncClient.follow` gives."""


class States(BaseStates, BlockingStream[State]):
    """What `Client.states` gives."""


class AsyncStates(BaseStates, AsyncStream[State]):
    """What `AsyncClient.states` gives."""
