"""Conditions, and the steps of a transaction."""

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from . import _native
from ._waiting import flag, ttl_ms
from .records import Value

T = TypeVar("T")


class Condition(NamedTuple):
    """Make one with `if_exists` and its like."""

    test: int
    key: str
    value: Value = b""
    revision: int = 0
    token: int = 0


def if_exists(key: str) -> Condition:
    return Condition(_native.IF_EXISTS, key)


def if_absent(key: str) -> Condition:
    return Condition(_native.IF_ABSENT, key)


def if_value(key: str, value: Value) -> Condition:
    return Condition(_native.IF_VALUE, key, value)


def if_revision(key: str, revision: int) -> Condition:
    """The key was last written at `revision`. 0 means that it is absent."""
    return Condition(_native.IF_REVISION, key, revision=revision)


def if_lock(key: str, token: int) -> Condition:
    """The lock is held with `token`."""
    return Condition(_native.IF_LOCK, key, token=token)


class Step(NamedTuple):
    """Make one with `Step.get` and its like, which take what the client's methods of the same names take."""

    op: int
    key: str
    value: Value = b""
    flags: int = 0
    ttl_ms: int = 0
    amount: int = 0

    @staticmethod
    def get(key: str) -> "Step":
        return Step(_native.OP_GET, key)

    @staticmethod
    def put(key: str, value: Value, *, ephemeral: bool = False, ttl: float | None = None) -> "Step":
        return Step(_native.OP_PUT, key, value, flag(ephemeral, _native.EPHEMERAL), ttl_ms(ttl))

    @staticmethod
    def add(key: str, amount: int = 1, *, ttl: float | None = None, renew: bool = False) -> "Step":
        return Step(_native.OP_ADD, key, b"", flag(renew, _native.RENEW), ttl_ms(ttl), amount)

    @staticmethod
    def delete(key: str, *, recursive: bool = False, allow_root: bool = False) -> "Step":
        return Step(_native.OP_DELETE, key, flags=flag(recursive, _native.RECURSIVE) | flag(allow_root, _native.ALL))


def tuple_of(kind: type[T], items: Iterable[T]) -> tuple[T, ...]:
    """Conditions or steps as the library takes them. Each is a tuple itself, so one alone would pass for several."""
    listed = tuple(items)
    for item in listed:
        if not isinstance(item, kind):
            raise TypeError(f"expected a list of muster.{kind.__name__}, and found {type(item).__name__} in it")
    return listed
