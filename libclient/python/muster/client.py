"""The clients."""

import os
import sys
from collections.abc import Callable, Sequence

from . import _native
from ._connection import AsyncioConnection, BlockingConnection, Connection, Settings, options
from ._modes import Asyncio, Blocking, Resource, factory, opener, operation
from ._waiting import flag, setting_ms
from .jobs import AsyncWorker, Jobs, Worker
from .keys import AsyncRegistration, Keys, Registration
from .locks import AsyncLock, Lock
from .mirror import AsyncMirror, Mirror
from .records import AgentInfo, Contender, Run, SessionInfo, State, Status
from .streams import AsyncLeaders, AsyncStates, AsyncWatch, Leaders, States, Watch


def _program_name() -> str:
    """The script's name, which says more than the interpreter's. The library falls back on that if this is empty."""
    folder, name = os.path.split(sys.argv[0] if sys.argv else "")
    if name == "__main__.py":
        name = os.path.basename(folder)
    return name if name.isprintable() and not name.startswith("-") else ""


class BaseClient(Keys, Jobs, Resource):
    _kind: Callable[[Settings], Connection]

    def __init__(
        self,
        socket: str | os.PathLike[str] | None = None,
        *,
        name: str | None = None,
        session_timeout: float = 30,
        timeout: float = 5,
        restore: bool = True,
    ) -> None:
        """Opens a session with the agent at `socket`: by default $MUSTER_SOCKET, or else /run/muster/agent.sock.

        `name` is shown beside what the client writes. The session outlives an outage of half its `session_timeout`.
        `timeout` is for reaching the agent, and the default for each request. With `restore`, a new session gets the
        ephemeral keys of one that was lost.
        """
        flags = flag(not restore, _native.NO_RESTORE)
        settings = Settings(
            os.fspath(socket or ""), name or _program_name(), setting_ms(session_timeout), setting_ms(timeout), flags
        )
        kind = type(self)._kind
        super().__init__(lambda: kind(settings))

    @property
    def state(self) -> State:
        """The last state that the session entered."""
        return _native.client_state(self._connected().handle)

    @property
    def session(self) -> int:
        """The id of the present session, or 0 if there is none."""
        return _native.session_id(self._connected().handle)

    def announce_close(self) -> None:
        """Says that `close` will follow soon, so that an agent which is being stopped too waits for it."""
        _native.announce_close(self._connected().handle)

    @operation
    async def close(self) -> None:
        """Ends the session, and waits up to a second for its keys and locks to go."""
        await self._close(None)

    @operation
    async def leader(self, key: str, *, timeout: float | None = None) -> Contender | None:
        """Gives the holder of an election, or None."""
        return await self._find(_native.leader, key, options(timeout))  # type: ignore[no-any-return]

    @operation
    async def last_run(self, key: str, *, timeout: float | None = None) -> Run | None:
        """Gives the latest run that `once_per` began under a lock, or None."""
        return await self._find(_native.last_run, key, options(timeout))  # type: ignore[no-any-return]

    @operation
    async def locks(
        self, path: str = "/", *, cached: bool = False, timeout: float | None = None
    ) -> Sequence[Contender]:
        """Gives the holders and waiters of every lock at or below `path`, in order, without their values."""
        return (await self._request(_native.locks, (path,), options(timeout, flag(cached, _native.CACHED)))).many

    @operation
    async def status(self, *, timeout: float | None = None) -> Status:
        """Gives the agent's status, even with the database down."""
        return (await self._request(_native.get_status, (), options(timeout))).one  # type: ignore[no-any-return]

    @operation
    async def sessions(self, *, timeout: float | None = None) -> Sequence[SessionInfo]:
        """Gives the sessions that own something."""
        return (await self._request(_native.sessions, (), options(timeout))).many

    @operation
    async def agents(self, *, timeout: float | None = None) -> Sequence[AgentInfo]:
        """Gives the namespace's agents."""
        return (await self._request(_native.agents, (), options(timeout))).many

    @operation
    async def evict(self, session: int, *, timeout: float | None = None) -> None:
        """Stops a session's renewals. It ends when its client lets go or its timeout passes."""
        await self._request(_native.evict, (session,), options(timeout))

    async def _open(self) -> None:
        try:
            await self._connection.open()
        except BaseException:
            await self._close(None)
            raise

    async def _close(self, error: BaseException | None) -> None:
        await self._connection.close()


class Client(BaseClient, Blocking):
    """A client whose calls block. Threads may share it."""

    _kind = BlockingConnection

    lock = factory(Lock)
    registered = factory(Registration)
    worker = factory(Worker)
    watch = opener(Watch)
    follow = opener(Leaders)
    states = opener(States)
    mirror = opener(Mirror)


class AsyncClient(BaseClient, Asyncio):
    """A client for one event loop. Await it, or use it in `async with`, to wait for the agent."""

    _kind = AsyncioConnection

    lock = factory(AsyncLock)
    registered = factory(AsyncRegistration)
    worker = factory(AsyncWorker)
    watch = factory(AsyncWatch)
    follow = factory(AsyncLeaders)
    states = factory(AsyncStates)
    mirror = factory(AsyncMirror)


connect = Client
connect_async = AsyncClient
