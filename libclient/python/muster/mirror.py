"""A subtree in this process's memory, which a watch keeps up to date."""

from collections.abc import Callable, ItemsView, Iterator, KeysView, Mapping, ValuesView

from . import _native
from ._connection import Caller, Connection, options
from ._modes import Asyncio, Blocking, Resource, operation, run
from ._waiting import Deadline
from .errors import Closed, Invalid
from .records import Entry, Event
from .streams import Subscription


class _Replica(Subscription):
    def __init__(self, connection: Connection, path: str, timeout: float | None) -> None:
        super().__init__(connection)
        self.entries: dict[str, Entry] | None = None
        self.revision = 0
        self._snapshot: dict[str, Entry] = {}  # Readers keep the old entries until this is complete.
        self.start(_native.watch_open, (path, self.ticket), options(timeout, _native.SNAPSHOT))

    def take(self, event: Event) -> None:
        if event.type == "reset":
            self._snapshot = {}
        elif event.type == "synced":
            self.entries, self._snapshot = self._snapshot, {}
            self.revision = event.revision
        elif event.type == "snapshot" and event.entry is not None:
            self._snapshot[event.key] = event.entry
        elif event.entry is not None and self.entries is not None:
            if event.type == "delete":
                self.entries.pop(event.key, None)
            else:
                self.entries[event.key] = event.entry
            self.revision = event.revision

    async def sync(self) -> None:
        await self.open(lambda: self.entries is not None)


class BaseMirror(Resource, Mapping[str, Entry]):
    def __init__(self, client: Caller, path: str, *, timeout: float | None = None) -> None:
        """Gives a live mapping from each key at or below `path` to its entry. Reading it makes no request."""
        self.path = path
        self._client = client
        self._timeout = timeout
        self._replica = _Replica(client._connected(), path, timeout)

    @property
    def revision(self) -> int:
        """The revision of the last change that it shows."""
        self._entries()
        return self._replica.revision

    @operation
    async def wait_for(self, predicate: Callable[[], object], timeout: float | None = None) -> bool:
        """Waits until `predicate`, which is tried now and after changes, is true. It gives False at the timeout."""
        if self._replica.entries is None:
            await self._open()
        self._entries()
        return await self._replica.wait_until(predicate, Deadline(timeout))

    def close(self) -> None:
        """Ends it. Leaving a `with` block does so too, and so does dropping it."""
        self._replica.close()

    def __getitem__(self, key: str) -> Entry:
        return self._entries()[key]

    def __len__(self) -> int:
        return len(self._entries())

    # A loop runs over a copy, since keys may come and go under it.

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def keys(self) -> KeysView[str]:
        return self._entries().copy().keys()

    def values(self) -> ValuesView[Entry]:
        return self._entries().copy().values()

    def items(self) -> ItemsView[str, Entry]:
        return self._entries().copy().items()

    async def _open(self) -> None:
        if self._replica.entries is None:
            await self._replica.sync()

    async def _close(self, error: BaseException | None) -> None:
        self.close()

    def _entries(self) -> dict[str, Entry]:
        """It raises where the entries would no longer follow the keys."""
        if self._replica.end is None and self._replica.connection.inherited():
            self._replica = self._replica_for_child()
        self._replica.check()
        if self._replica.entries is None:
            raise Invalid("the mirror has no keys yet; await it, or use it in `async with`")
        return self._replica.entries

    def _replica_for_child(self) -> _Replica:
        raise Closed("the mirror belongs to the parent process; make another in the child")


class Mirror(BaseMirror, Blocking):
    """What `Client.mirror` gives. In a forked child, its first use reads the subtree afresh."""

    def _replica_for_child(self) -> _Replica:
        replica = _Replica(self._client._connected(), self.path, self._timeout)
        run(replica.sync())
        return replica


class AsyncMirror(BaseMirror, Asyncio):
    """What `AsyncClient.mirror` gives."""
