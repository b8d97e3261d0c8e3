"""How a coroutine waits for another thread, under asyncio and under Trio."""

import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any


def is_on_asyncio() -> bool:
    running_loop = getattr(sys.modules.get("asyncio"), "_get_running_loop", None)
    return running_loop is not None and running_loop() is not None


def is_on_event_loop() -> bool:
    if is_on_asyncio():
        return True
    in_trio_task = getattr(sys.modules.get("trio.lowlevel"), "in_trio_task", None)
    return in_trio_task is not None and bool(in_trio_task())


def bell() -> tuple[Callable[[], object], Callable[[], Awaitable[object]]]:
    """Return a function that any thread may ring, and one that waits for that on this loop.

    Ringing raises a `RuntimeError` once the loop has closed.
    """
    if is_on_asyncio():
        asyncio = sys.modules["asyncio"]
        rung, call_soon = asyncio.Event(), asyncio.get_running_loop().call_soon_threadsafe
    else:
        trio = sys.modules["trio"]
        rung, call_soon = trio.Event(), trio.lowlevel.current_trio_token().run_sync_soon
    return lambda: call_soon(rung.set), rung.wait


async def until_done(future: Future[Any]) -> None:
    ring, rung = bell()

    def notify(_: object) -> None:
        with suppress(RuntimeError):  # The waiter was cancelled, and its loop has closed.
            ring()

    future.add_done_callback(notify)
    await rung()


async def in_thread(function: Callable[[], Any]) -> Any:
    """Call `function` in the loop's own pool of threads, and in the caller's context."""
    if is_on_asyncio():
        return await sys.modules["asyncio"].to_thread(function)
    return await sys.modules["trio"].to_thread.run_sync(function)
