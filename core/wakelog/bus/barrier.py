"""A barrier: a wait until all that a run has drafted so far is in the store."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Generic, TypeAlias, TypeVar

from wakelog.errors import StorageError

if TYPE_CHECKING:
    from wakelog.bus.buffer import Buffer

T = TypeVar("T")


class Barrier:
    """*Written* survives `kill -9`. With `sync` it is *synced*, and survives a power loss.

    Without `write`, the drafts only pass the chain, and their rows wait for the next commit.
    """

    __slots__ = ("_notify", "_settled", "buffer", "error", "sync", "write")

    def __init__(self, buffer: "Buffer", *, sync: bool, write: bool = True) -> None:
        self.buffer = buffer
        self.write = write
        self.sync = sync
        self.error: StorageError | None = None
        self._settled = False
        self._notify: Callable[[], object] | None = None

    def wait(self) -> None:
        if self.buffer.writer.commit_or_queue(self) and not self._settled:
            pending = threading.Lock()
            pending.acquire()
            self._notify = pending.release
            if not self._settled:  # Or it was settled before there was anyone to notify.
                pending.acquire()

    async def wait_async(self) -> None:
        import asyncio

        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:  # Another framework's loop, such as Trio's.
            return self.wait()
        settled = asyncio.Event()
        self._notify = lambda: loop.call_soon_threadsafe(settled.set)
        if self.buffer.writer.queue(self):
            await settled.wait()
        return None

    def settle(self, error: StorageError | None) -> None:
        """Harmless to repeat, as a commit that was interrupted does."""
        if not self._settled:
            self.error, self._settled = error, True
        if self._notify is not None:
            try:  # noqa: SIM105
                self._notify()
            except RuntimeError:  # The waiter's loop has closed, or it has been notified.
                pass


# Logic that waits is written once, as a generator of barriers, and driven in either way.
Waits: TypeAlias = Iterator[Barrier]


def block_on(waits: Iterable[Barrier]) -> None:
    for barrier in waits:
        barrier.wait()


async def await_on(waits: Iterable[Barrier]) -> None:
    for barrier in waits:
        await barrier.wait_async()


class Block(ABC, Generic[T]):
    """Logic that waits, as a block for `with` and for `async with`."""

    @abstractmethod
    def entering(self) -> Iterable[Barrier]: ...

    @abstractmethod
    def entered(self) -> T:
        """What `as` gives."""

    @abstractmethod
    def leaving(self, error: BaseException | None) -> Iterable[Barrier]: ...

    def abandon(self, error: BaseException) -> None:
        """`entering` has raised."""
        block_on(self.leaving(error))

    def __enter__(self) -> T:
        try:
            block_on(self.entering())
        except BaseException as error:
            self.abandon(error)
            raise
        return self.entered()

    async def __aenter__(self) -> T:
        try:
            await await_on(self.entering())
        except BaseException as error:
            self.abandon(error)
            raise
        return self.entered()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        block_on(self.leaving(error))

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, GeneratorExit):  # A coroutine that is being closed cannot await.
            return self.__exit__(kind, error, traceback)
        return await await_on(self.leaving(error))
