"""Errands: calls that block, such as a read of the store, as waits that no event loop blocks on."""

from collections.abc import Callable, Generator
from concurrent.futures import Future
from typing import Any

from wakelog.base.suspension import recording_suspended
from wakelog.base.threads import start_thread
from wakelog.bus.barrier import Wait
from wakelog.bus.loops import is_on_event_loop, until_done


def errand[T](function: Callable[..., T], *arguments: Any) -> Generator[Wait, None, T]:
    """Return what `function` returns. A coroutine's errand is run by another thread.

    That thread goes on if the coroutine is cancelled, so an errand must leave nothing to undo.
    """
    wait = _Errand(function, arguments)
    yield wait
    result: T = wait.outcome()
    return result


def in_background[T](function: Callable[..., T], *arguments: Any) -> Future[T]:
    """Call `function` in a thread of its own, since the program may have filled any pool."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            with recording_suspended():
                future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    if start_thread("errand", run) is None:
        run()
    return future


class _Errand:
    """If a thread waits, `outcome` makes the call, so that an error arises where it was asked."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._function = function
        self._arguments = arguments
        self._future: Future[Any] | None = None

    def wait(self) -> None:
        pass

    async def wait_async(self) -> None:
        if is_on_event_loop():
            self._future = in_background(self._function, *self._arguments)
            await until_done(self._future)

    def outcome(self) -> Any:
        return self._future.result() if self._future else self._function(*self._arguments)
