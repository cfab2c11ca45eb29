"""How one method serves both the blocking classes and the asyncio ones.

Each operation is written once, as a coroutine of a base class. With asyncio it is used as it is. In a blocking class
all that it awaits blocks instead of suspending, so `run` takes it to its end in one step, with no event loop.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Coroutine, Generator
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

P = ParamSpec("P")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
BlockingT = TypeVar("BlockingT", bound="Blocking")
AsyncioT = TypeVar("AsyncioT", bound="Asyncio")

_operations: set[object] = set()


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
    raise AssertionError("a blocking operation was suspended")


class Operation(Protocol[P, T_co]):
    """To a type checker, a method that gives its result in a blocking class, and a coroutine in an asyncio one."""

    @overload
    def __get__(self, instance: Blocking, owner: object) -> Callable[P, T_co]: ...

    @overload
    def __get__(self, instance: Asyncio, owner: object) -> Callable[P, Coroutine[Any, Any, T_co]]: ...


class Factory(Protocol[P, T_co]):
    """To a type checker, a method that takes a constructor's arguments."""

    def __get__(self, instance: object, owner: object) -> Callable[P, T_co]: ...


def operation(method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Operation[P, T]:
    _operations.add(method)
    return cast("Operation[P, T]", method)


def factory(kind: Callable[Concatenate[Any, P], T]) -> Factory[P, T]:
    """A method that makes a `kind`, with its own object as the first argument."""
    return _described_as(kind, lambda owner, /, *arguments, **keywords: kind(owner, *arguments, **keywords))


def opener(kind: Callable[Concatenate[Any, P], BlockingT]) -> Factory[P, BlockingT]:
    """As `factory`, for a blocking kind that is open by the time the method returns."""
    return _described_as(kind, lambda owner, /, *arguments, **keywords: kind(owner, *arguments, **keywords).__enter__())


def _described_as(kind: Any, method: Any) -> Factory[Any, Any]:
    """Gives `help` the constructor's arguments and text for the method."""
    owner, *others = inspect.signature(kind).parameters.values()
    method.__signature__ = inspect.Signature([inspect.Parameter("self", owner.kind), *others], return_annotation=kind)
    method.__name__ = method.__qualname__ = kind.__name__
    method.__doc__ = kind.__init__.__doc__
    return cast("Factory[Any, Any]", method)


def _blocking(method: Callable[..., Coroutine[Any, Any, T]]) -> Callable[..., T]:
    @functools.wraps(method)
    def call(*arguments: Any, **keywords: Any) -> T:
        return run(method(*arguments, **keywords))

    return call


class Resource:
    """Something to use in a `with` block."""

    async def _open(self) -> None:
        """Waits until it can be used."""

    async def _close(self, error: BaseException | None) -> None:
        """Ends it. `error` is what is leaving the block, if anything."""


class Blocking(Resource):
    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in dir(cls):
            method = getattr(cls, name, None)
            if callable(method) and method in _operations:
                setattr(cls, name, _blocking(method))

    def __enter__(self: BlockingT) -> BlockingT:
        run(self._open())
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        run(self._close(error))


class Asyncio(Resource):
    def __await__(self: AsyncioT) -> Generator[Any, None, AsyncioT]:
        yield from self._open().__await__()
        return self

    async def __aenter__(self: AsyncioT) -> AsyncioT:
        return await self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await self._close(error)
