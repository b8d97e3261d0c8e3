"""Barriers, and the two drivers that let sync and async code share all logic that waits."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from typing import TYPE_CHECKING, Protocol

from wakelog.base.errors import StorageError
from wakelog.base.interrupts import raise_if_interrupt
from wakelog.bus.loops import bell, is_on_event_loop, until_done

if TYPE_CHECKING:
    from wakelog.bus.buffer import Buffer


class Wait(Protocol):
    """Something that a thread can block on, and that a coroutine can await."""

    def wait(self) -> None: ...

    async def wait_async(self) -> None: ...


# Logic that waits is written once, as a generator of waits. `block_on` or `await_on` drives it.
type Waits = Iterator[Wait]


def block_on(waits: Iterable[Wait]) -> None:
    for each in waits:
        each.wait()


async def await_on(waits: Iterable[Wait]) -> None:
    for each in waits:
        await each.wait_async()


def without_waiting(waits: Iterable[Wait]) -> None:
    """Run up to the first wait. If that is a barrier, ask for its commit and go on."""
    if isinstance(first := next(iter(waits), None), Barrier):
        first.buffer.writer.queue(first)


class Barrier:
    """A wait until all that a run has drafted so far is in the store.

    The events are then *written*, and survive `kill -9`. With `sync` they are *synced*, and
    survive a power loss. Without `write` they only become a batch, which awaits the next commit.
    """

    __slots__ = ("_notify", "_settled", "buffer", "error", "sync", "write")

    def __init__(self, buffer: Buffer, *, sync: bool, write: bool = True) -> None:
        self.buffer = buffer
        self.write = write
        self.sync = sync
        self.error: StorageError | None = None
        self._settled = False
        self._notify: Callable[[], object] | None = None

    def wait(self) -> None:
        if self.buffer.scrubbing:
            futures.wait(self.buffer.scrubbing.copy())
        if self.buffer.writer.commit_or_queue(self) and not self._settled:
            pending = threading.Lock()
            pending.acquire()
            self._notify = pending.release
            if not self._settled:  # Or it was settled before there was anyone to notify.
                pending.acquire()

    def wait_unless_on_loop(self) -> None:
        """Serve a plain function that a coroutine may call. On an event loop, only ask."""
        if is_on_event_loop():
            self.buffer.writer.queue(self)
        else:
            self.wait()

    async def wait_async(self) -> None:
        if not is_on_event_loop():  # The program steps the coroutine by itself.
            return self.wait()
        for scrubbing in self.buffer.scrubbing.copy():
            await until_done(scrubbing)
        self._notify, settled = bell()
        if self.buffer.writer.queue(self):
            await settled()
        return None

    def settle(self, error: StorageError | None) -> None:
        """Release the waiter. A commit that was interrupted may do this a second time."""
        if not self._settled:
            self.error, self._settled = error, True
        if self._notify is not None:
            try:
                self._notify()
            except RuntimeError as stale:  # The waiter's loop has closed, or it was notified.
                raise_if_interrupt(stale)
