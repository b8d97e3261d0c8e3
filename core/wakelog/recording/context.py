"""Which call the running code is inside, and how that reaches other threads."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, Literal, ParamSpec, TypeVar, cast

from wakelog.bus.drafts import Call, current

P = ParamSpec("P")
R = TypeVar("R")


class _Program:
    # Under `wakelog run`: the call that code without a context of its own is inside.
    call: Call | None = None


program = _Program()

# The checkpoint that was bound last, here or before this task began: its run, and its evidence.
checkpoint: ContextVar[tuple[str, dict[str, str]] | None] = ContextVar(
    "wakelog.bound", default=None
)


def enclosing() -> Call | Literal[False] | None:
    call = current.get()
    return program.call if call is None else call


def recording_call() -> Call | None:
    call = enclosing()
    return call if call and call.buffer.recording else None


def running_target() -> str | None:
    """The reference of the call that is running, such as `tool:bank.release`."""
    call = recording_call()
    return call.target.ref if call else None


@contextmanager
def inside(call: Call | Literal[False] | None) -> Iterator[None]:
    token = current.set(call)
    try:
        yield
    finally:
        with suppress(ValueError):  # The garbage collector closed us, from another context.
            current.reset(token)


def carry(function: Callable[P, R]) -> Callable[P, R]:
    """`function`, made to run inside the call that is running now, on whatever thread."""
    call, bound = current.get(), checkpoint.get()

    @contextmanager
    def context() -> Iterator[None]:
        token = checkpoint.set(bound)
        try:
            with inside(call):
                yield
        finally:
            with suppress(ValueError):
                checkpoint.reset(token)

    def carried(*args: P.args, **kwargs: P.kwargs) -> R:
        with context():
            return function(*args, **kwargs)

    async def carried_async(*args: P.args, **kwargs: P.kwargs) -> Any:
        with context():
            return await cast(Any, function)(*args, **kwargs)

    wrapper = carried_async if inspect.iscoroutinefunction(function) else carried
    return cast(Callable[P, R], functools.wraps(function)(wrapper))
