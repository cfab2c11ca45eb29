"""A libmuster client, and the delivery of its callbacks to a thread or an event loop.

The library's own thread keeps the session alive, and never needs the GIL. Its callbacks wait until `_native.process`
is called, which gives them as news: pairs of a ticket, which says whom it is for, and an object.
"""

import abc
import asyncio
import contextlib
import itertools
import logging
import math
import select
import socket
import threading
import weakref
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, NamedTuple, Protocol

from . import _native
from ._waiting import Condition, Sleeper, TaskSleeper, ThreadSleeper, setting_ms, ttl_ms
from .errors import Closed, Denied, Error, InternalError, Invalid
from .records import Result, State

log = logging.getLogger("muster")

Function = Callable[..., Any]  # One of the library's.
Fields = tuple[Any, ...]  # Its arguments, or the fields of one of its structs.

# What the library raises. Any other exception has interrupted or cancelled a request, which then goes on.
FAILURES = (Error, TypeError, UnicodeError)

_BLOCK = 0  # As a request's ticket: it has no callback.
_STATES = 1  # The ticket of changes of state.


class Settings(NamedTuple):
    socket: str
    name: str
    session_timeout_ms: int
    timeout_ms: int
    flags: int


class Listener(Protocol):
    def receive(self, news: Any) -> None:
        """Takes what a callback was given, or the Error after which nothing more comes. It must not block."""


def _tell(listeners: Iterable[weakref.ref[Listener]], news: object) -> None:
    for reference in listeners:
        if (listener := reference()) is not None:
            listener.receive(news)


def options(
    timeout: float | None = None,
    flags: int = 0,
    conditions: Fields = (),
    ttl: float | None = None,
    from_revision: int = 0,
) -> Fields:
    """The fields of muster_options, but for the ticket that goes in front."""
    return setting_ms(timeout), flags, conditions, ttl_ms(ttl), from_revision


class Connection(abc.ABC):
    def __init__(self, settings: Settings, sleeper: Callable[[], Sleeper]) -> None:
        self.handle = _native.open((_STATES, *settings))
        self.sleeper = sleeper
        self.state_listeners: list[weakref.ref[Listener]] = []
        # What each Lock holds or awaits. It is kept here so that a held lock outlives the program's reference to it,
        # and so that a forked child, which has a connection of its own, starts with none.
        self.claims: dict[object, Listener] = {}
        self.claims_changed = Condition(sleeper)
        self._tickets = itertools.count(_STATES + 1)
        self._listeners: weakref.WeakValueDictionary[int, Listener] = weakref.WeakValueDictionary()
        self._closed = False
        self._closed_by_child = False

    @abc.abstractmethod
    def request(self, function: Function, arguments: Fields, given: Fields) -> Awaitable[Result]:
        """Calls a function of the library with `arguments` and then the options."""

    @abc.abstractmethod
    async def open(self) -> None:
        """Waits until the agent has been reached."""

    @abc.abstractmethod
    def call_soon(self, callback: Callable[[], object]) -> None:
        """Runs the program's callback, where it neither waits for news nor holds any up."""

    @abc.abstractmethod
    async def _shut(self) -> None:
        """Stops the delivery, and closes the handle."""

    def inherited(self) -> bool:
        return self._closed_by_child or _native.inherited(self.handle)

    def listen(self, listener: Listener) -> int:
        """Gives a ticket. Its news goes to `listener` for as long as that lives."""
        ticket = next(self._tickets)
        self._listeners[ticket] = listener
        return ticket

    def send(self, function: Function, *arguments: object) -> None:
        """Makes a request that tidies up, and does not wait for it. A closed client has nothing left to tidy."""
        with contextlib.suppress(Closed):
            function(*arguments, (next(self._tickets), *options(timeout=math.inf)))

    async def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        if self.inherited():
            self._closed_by_child = True
            _native.close(self.handle)
        else:
            await self._shut()

    def _process(self) -> bool:
        """Delivers the news, and gives whether more can come."""
        try:
            news = iter(_native.process(self.handle))
        except Error as error:
            self._end(error)
            return False
        try:
            for ticket, item in news:
                self._deliver(ticket, item)
        except BaseException as error:
            # Some of an item may not have been delivered, and no listener may go on with a gap.
            self._end(InternalError(f"the delivery of events was cut short by {error!r}"), news)
            if not isinstance(error, Exception):
                raise
        return True

    def _deliver(self, ticket: int, news: Any) -> None:
        if ticket == _STATES:
            self._report_state(news)
        elif (listener := self._listeners.get(ticket)) is not None:
            listener.receive(news)

    def _report_state(self, state: State) -> None:
        _tell(self.state_listeners.copy(), state)
        log.log(logging.WARNING if state in ("suspended", "disconnected") else logging.INFO, "the session is %s", state)

    def _end(self, error: Error, last_news: Iterable[tuple[int, Any]] = ()) -> None:
        """Ends every listener, and answers the requests that are left."""
        _tell(self._listeners.valuerefs(), error)
        for ticket, item in last_news:
            self._deliver(ticket, item)


class BlockingConnection(Connection):
    """A request blocks inside the library, with the GIL released. A thread delivers events and losses."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, ThreadSleeper)
        self._stop, stopped = socket.socketpair()
        arguments = (_native.fd(self.handle), stopped)
        threading.Thread(target=self._deliver_news, args=arguments, name="muster", daemon=True).start()

    async def request(self, function: Function, arguments: Fields, given: Fields) -> Result:
        return function(*arguments, (_BLOCK, *given))  # type: ignore[no-any-return]

    async def open(self) -> None:
        """The constructor has waited."""

    def call_soon(self, callback: Callable[[], object]) -> None:
        threading.Thread(target=callback, name="muster-callback", daemon=True).start()

    async def _shut(self) -> None:
        last_news = _native.close(self.handle)
        with self._stop:
            self._stop.shutdown(socket.SHUT_WR)
        self._end(Closed("the client is closed"), last_news)

    def _deliver_news(self, fd: int, stopped: socket.socket) -> None:
        with stopped:
            ready = select.poll()
            ready.register(fd, select.POLLIN)
            ready.register(stopped, select.POLLIN)
            while ready.poll() and self._process():
                pass


class AsyncioConnection(Connection):
    """A request returns at once, and the event loop delivers its answer with the rest of the news."""

    def __init__(self, settings: Settings) -> None:
        self._loop = asyncio.get_running_loop()
        super().__init__(settings._replace(flags=settings.flags | _native.NO_WAIT), TaskSleeper)
        self._answers: dict[int, asyncio.Future[Result]] = {}
        self._fd = _native.fd(self.handle)
        self._loop.add_reader(self._fd, self._deliver_news)

    def request(self, function: Function, arguments: Fields, given: Fields) -> Awaitable[Result]:
        if asyncio.get_running_loop() is not self._loop:
            raise Invalid("the client belongs to another event loop; connect once in each")
        ticket = next(self._tickets)
        function(*arguments, (ticket, *given))
        answer = self._answers[ticket] = self._loop.create_future()
        return answer

    async def open(self) -> None:
        try:
            await self.request(_native.get_status, (self.handle,), options())
        except Denied:
            pass  # The agent has answered, which is all that is asked.

    def call_soon(self, callback: Callable[[], object]) -> None:
        self._loop.call_soon(callback)

    async def _shut(self) -> None:
        self._loop.remove_reader(self._fd)
        # The library waits up to a second for the session to end.
        closing = asyncio.get_running_loop().run_in_executor(None, _native.close, self.handle)
        closing.add_done_callback(lambda closed: self._end(Closed("the client is closed"), closed.result()))
        await asyncio.shield(closing)

    def _deliver_news(self) -> None:
        if not self._process():
            self._loop.remove_reader(self._fd)

    def _deliver(self, ticket: int, news: Any) -> None:
        answer = self._answers.pop(ticket, None)
        if answer is None:
            super()._deliver(ticket, news)
        elif answer.cancelled():
            if isinstance(news, Result) and news.cursor and not self._closed:
                _native.list_close(self.handle, news.cursor)
        elif isinstance(news, Error):
            answer.set_exception(news)
        else:
            answer.set_result(news)


class Caller:
    """What a client is to the classes that make its requests."""

    def __init__(self, connect: Callable[[], Connection]) -> None:
        self._connect = connect
        self._connection = connect()
        self._successors: dict[Connection, Connection] = {}

    def _connected(self) -> Connection:
        """Gives the connection. In a forked child it first opens one, with a session of the child's own."""
        connection = self._connection
        if not _native.inherited(connection.handle):
            return connection
        made = self._connect()
        # Of several threads that get here at once, the first wins.
        self._connection = self._successors.setdefault(connection, made)
        if self._connection is not made:
            _native.close(made.handle)
        return self._connection

    def _request(self, function: Function, arguments: Fields, given: Fields) -> Awaitable[Result]:
        connection = self._connected()
        return connection.request(function, (connection.handle, *arguments), given)
