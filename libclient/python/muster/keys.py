"""A client's operations on keys."""

from collections.abc import Iterable, Sequence
from typing import Any

from . import _native
from ._connection import FAILURES, Caller, Fields, Function, options
from ._modes import Asyncio, Blocking, Resource, operation
from ._waiting import flag
from .errors import Closed, Error, NotFound, UnknownOutcome
from .records import Entry, Sum, TxnResult, Value
from .transactions import Condition, Step, tuple_of


class Keys(Caller):
    @operation
    async def get(self, key: str, *, cached: bool = False, timeout: float | None = None) -> Entry | None:
        """Gives the key's entry, or None. With `cached`, the agent answers from memory, even with the database down."""
        given = options(timeout, flag(cached, _native.CACHED))
        return await self._find(_native.get, key, given)  # type: ignore[no-any-return]

    @operation
    async def put(
        self,
        key: str,
        value: Value,
        *,
        ephemeral: bool = False,
        ttl: float | None = None,
        when: Iterable[Condition] = (),
        timeout: float | None = None,
    ) -> int:
        """Writes a key, and gives the revision. It goes after `ttl`, or if it is `ephemeral`, with the session."""
        given = options(timeout, flag(ephemeral, _native.EPHEMERAL), tuple_of(Condition, when), ttl)
        return (await self._request(_native.put, (key, value), given)).revision

    @operation
    async def add(
        self,
        key: str,
        amount: int = 1,
        *,
        ttl: float | None = None,
        renew: bool = False,
        when: Iterable[Condition] = (),
        timeout: float | None = None,
    ) -> Sum:
        """Adds to the key's value, a whole number, all at once. A missing key counts as 0. A key that has a TTL keeps
        it as it is, unless `renew` starts it again."""
        given = options(timeout, flag(renew, _native.RENEW), tuple_of(Condition, when), ttl)
        result = await self._request(_native.add, (key, amount), given)
        return Sum(result.number, result.expires_in, result.revision)

    @operation
    async def delete(
        self,
        key: str,
        *,
        recursive: bool = False,
        allow_root: bool = False,
        when: Iterable[Condition] = (),
        timeout: float | None = None,
    ) -> int:
        """Deletes a key, or with `recursive` its subtree, and gives how many keys went."""
        flags = Step.delete(key, recursive=recursive, allow_root=allow_root).flags
        return (await self._request(_native.delete, (key,), options(timeout, flags, tuple_of(Condition, when)))).deleted

    @operation
    async def txn(
        self,
        *,
        when: Iterable[Condition] = (),
        then: Iterable[Step] = (),
        otherwise: Iterable[Step] = (),
        timeout: float | None = None,
    ) -> TxnResult:
        """Runs the steps of `then` if every condition holds, and those of `otherwise` if not, all at once."""
        steps = (tuple_of(Step, then), tuple_of(Step, otherwise))
        result = await self._request(_native.txn, steps, options(timeout, conditions=tuple_of(Condition, when)))
        return TxnResult(result.succeeded, result.revision, result.many)

    @operation
    async def list(
        self, path: str, *, keys_only: bool = False, cached: bool = False, timeout: float | None = None
    ) -> Sequence[Entry]:
        """Gives `path` and the keys below it, sorted, as of one revision."""
        return await self._list(path, flag(keys_only, _native.KEYS_ONLY) | flag(cached, _native.CACHED), timeout)

    @operation
    async def children(self, path: str, *, cached: bool = False, timeout: float | None = None) -> Sequence[str]:
        """Gives the names one level down, sorted."""
        return await self._list(path, _native.CHILDREN | flag(cached, _native.CACHED), timeout)

    @operation
    async def register(self, key: str, value: Value = b"", *, timeout: float | None = None) -> int:
        """Puts an ephemeral key, and gives the revision. It waits through outages, and while another session has the
        key. If the timeout passes, that raises Busy. A wait that is interrupted or cancelled leaves no key behind."""
        return await self._register(key, value, timeout)

    @operation
    async def deregister(self, key: str, *, timeout: float | None = None) -> None:
        """Deletes an ephemeral key if this session has it, and never another's."""
        await self._request(_native.deregister, (key,), options(timeout))

    async def _find(self, function: Function, key: str, given: Fields) -> Any:
        """Gives the one thing that a request finds, or None."""
        try:
            return (await self._request(function, (key,), given)).one
        except NotFound:
            return None

    async def _list(self, path: str, flags: int, timeout: float | None) -> Sequence[Any]:
        page = await self._request(_native.list, (path,), options(timeout, flags))
        items = [*page.many]
        while page.cursor:
            page = await self._request(_native.list_more, (page.cursor,), options(timeout))
            items += page.many
        return items

    async def _register(self, key: str, value: Value, timeout: float | None) -> int:
        connection = self._connected()
        try:
            return (await self._request(_native.register, (key, value), options(timeout))).revision
        except FAILURES:
            raise
        except BaseException:
            connection.send(_native.deregister, connection.handle, key)
            raise


class BaseRegistration(Resource):
    def __init__(self, client: Keys, key: str, value: Value = b"", *, timeout: float | None = None) -> None:
        """Registers a key for the length of a `with` block."""
        self.key = key
        self._client = client
        self._value = value
        self._timeout = timeout

    async def _open(self) -> None:
        self._connection = self._client._connected()
        try:
            await self._client._register(self.key, self._value, self._timeout)
        except UnknownOutcome:
            self._deregister_later()
            raise

    async def _close(self, error: BaseException | None) -> None:
        connection = self._connection
        try:
            await connection.request(_native.deregister, (connection.handle, self.key), options())
        except Closed:
            pass  # The key has gone with the session, or is the parent process's.
        except BaseException as failure:
            self._deregister_later()
            if not isinstance(failure, Error):
                raise

    def _deregister_later(self) -> None:
        """The key must not outlive its block, so the library goes on through an outage."""
        self._connection.send(_native.deregister, self._connection.handle, self.key)


class Registration(BaseRegistration, Blocking):
    """What `Client.registered` gives."""


class AsyncRegistration(BaseRegistration, Asyncio):
    """What `AsyncClient.registered` gives."""
