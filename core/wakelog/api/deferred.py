"""Results that stand for work still to come, such as a task. A call ends when that work ends."""

import inspect
from annotationlib import Format, get_annotations
from collections.abc import Callable, Generator
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import Any, Literal
lazy import asyncio

from wakelog.api.calls import RecordedCall, awaited
from wakelog.base.errors import OutcomeNotRecorded
from wakelog.bus.barrier import block_on, without_waiting
from wakelog.bus.loops import is_on_asyncio, is_on_event_loop

type Promise = Literal["coroutine", "task", "future"]


def end_with_task(call: RecordedCall, task: asyncio.Future[Any]) -> asyncio.Future[Any]:
    """The task's awaiters are woken after this callback, so their calls follow its outcome."""

    def end(_: object) -> None:
        if task.cancelled():
            error: BaseException | None = asyncio.CancelledError()
        else:
            error = task.exception()
        without_waiting((call.leaving(error) if error else call.returned(task.result())) or ())

    task.add_done_callback(end)
    return task


def end_with_future(call: RecordedCall, work: Future[Any]) -> Future[Any]:
    """A future wakes its waiters before its callbacks, so the caller gets one that follows it."""
    follower = _Follower(work)

    def end(_: object) -> None:
        error = CancelledError() if work.cancelled() else work.exception()
        try:
            block_on((call.leaving(error) if error else call.returned(work.result())) or ())
        except OutcomeNotRecorded as lost:
            error = lost
        follower.settle(error)

    work.add_done_callback(end)
    return follower


class _Follower(Future[Any]):
    def __init__(self, work: Future[Any]) -> None:
        super().__init__()
        self._work = work

    def __getattr__(self, name: str) -> Any:
        return getattr(self._work, name)

    def cancel(self) -> bool:
        return self._work.cancel()

    def running(self) -> bool:
        return not self.done() and (self._work.running() or self._work.done())

    def settle(self, error: BaseException | None) -> None:
        if self._work.cancelled():
            super().cancel()
            self.set_running_or_notify_cancel()
        elif error:
            self.set_exception(error)
        else:
            self.set_result(self._work.result())


class FollowedAwaitable:
    """A library's own awaitable, such as a request that serves `await` and `async with` alike."""

    def __init__(self, call: RecordedCall, work: Any) -> None:
        self._call = call
        self._work = work

    def __getattr__(self, name: str) -> Any:
        return getattr(self._work, name)

    def __await__(self) -> Generator[Any, None, Any]:
        return awaited(self._call, lambda: self._work).__await__()

    async def __aenter__(self) -> Any:
        return await awaited(self._call, self._work.__aenter__)

    async def __aexit__(self, *error: object) -> Any:
        return await self._work.__aexit__(*error)


def promise_of(function: Callable[..., Any]) -> Promise | None:
    """Tell from a plain function's annotation, or from what it wraps, what it will return."""
    with suppress(TypeError):
        annotation = get_annotations(function, format=Format.STRING).get("return", "")
        path, _, name = annotation.partition("[")[0].rpartition(".")
        if name in ("Awaitable", "Coroutine"):
            return "coroutine"
        if name in ("Task", "Future"):
            return "task" if is_on_asyncio() and "futures" not in path else "future"
    hides_a_coroutine = inspect.iscoroutinefunction(inspect.unwrap(function))
    return "coroutine" if hides_a_coroutine and is_on_event_loop() else None


def as_kept(promise: Promise | None, result: Any) -> Any:
    """Return a read-back's result in the form in which the tool's body would have given it."""
    if promise is None:
        return result
    if promise == "coroutine":
        return _returning(result)
    future = asyncio.get_running_loop().create_future() if promise == "task" else Future[Any]()
    future.set_result(result)
    return future


async def _returning(result: Any) -> Any:
    return result
