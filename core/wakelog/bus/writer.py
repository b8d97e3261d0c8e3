"""The persist stage: one commit at a time, shared by every barrier that is waiting.

A thread that finds the writer free commits by itself, which saves two thread switches. All
others queue for the background thread, which also syncs whatever has waited for a tick.
"""

import operator
import os
import sys
import threading
import time
from collections.abc import Collection, Iterator
from concurrent import futures
from contextlib import contextmanager
from typing import Protocol

from wakelog.base.errors import StorageError
from wakelog.base.forking import notice_fork, pause_around_forks, renew_after_forks
from wakelog.base.interrupts import raise_if_interrupt
from wakelog.base.suspension import SUSPENDED, running_call
from wakelog.bus.background import Background
from wakelog.bus.barrier import Barrier
from wakelog.bus.buffer import Buffer
from wakelog.bus.drafts import Ticket
from wakelog.bus.stages import Stages
from wakelog.journal.store import Batch, Claim, Store

_TICK_SECONDS = 0.05
_GRACE_SECONDS = 0.02  # A busy caller's own commit does the tick's work more cheaply.
_GATHER_SECONDS = 0.005
_NAP_SECONDS = 0.0002
_RETRY_SECONDS = 2.0
_FRAMES_FOR_A_COMMIT = 200
_EARLY_ENDS = 50
_CLAIM = operator.attrgetter("claim")


class Watcher(Protocol):
    """The layer above, which learns the outcome of each commit while the commit has its turn."""

    probe: Claim  # A claim that changes nothing, and that goes with every commit of events.

    def committed(
        self, buffers: Collection[Buffer], probed: bytes | None, stored_bytes: int
    ) -> None:
        """`probed` is what the probe's entry holds, and `stored_bytes` the journal's size."""


class Writer:
    def __init__(self, stages: Stages, store: Store, watcher: Watcher) -> None:
        self.stages = stages
        self._store = store
        self._watcher = watcher
        self._reset()
        pause_around_forks(self)
        renew_after_forks(self)

    def _reset(self) -> None:
        self.turn = threading.RLock()  # Held while hooks or the store are called.
        self._committer: int | None = None
        self._open: dict[Buffer, None] = {}
        self._unsynced: set[Buffer] = set()
        self._waiting: list[Barrier] = []
        self._crowd = 0  # How many barriers the last commit had, and how many had come by its end.
        self._early_ends = _EARLY_ENDS
        self._is_wanted = False  # A barrier waits for the background thread.
        self._tick_at = self._retry_at = time.monotonic() + _TICK_SECONDS
        self._background = Background(self._serve, lambda: self.is_idle)

    @property
    def is_idle(self) -> bool:
        return not (self._open or self._unsynced or self._waiting)

    @property
    def has_open_runs(self) -> bool:
        return any(buffer.is_recording for buffer in list(self._open))

    def adopt(self, buffer: Buffer) -> None:
        self._open[buffer] = None
        self._background.start()

    def commit_or_queue(self, barrier: Barrier) -> bool:
        """Commit in this thread if the writer is free. Return whether the caller may wait."""
        notice_fork()
        if self._committer is not None or self._waiting or self._crowd > 2 or not _has_stack_room():
            return self.queue(barrier)
        try:
            self._waiting.append(barrier)
            self._commit()
        finally:
            if self._waiting:  # Others came, or a signal cut this commit short.
                self._wake()
        if self._early_ends and self.is_idle:
            self._end_thread_early()
        return True

    def _end_thread_early(self) -> None:
        """CPython can hang or crash in the child of a fork without hooks, if a thread was about.

        A server may fork like that once its application has loaded and made a few calls. Later the
        thread stays for a tick, since a new one for each run would be slow.
        """
        self._early_ends -= 1
        try:
            with self._background.stopped(may_wait=True):
                pass
        finally:
            if not self.is_idle:
                self._wake()

    def queue(self, barrier: Barrier) -> bool:
        """Return whether the caller may wait, which a finalizer inside a commit may not."""
        notice_fork()
        self._waiting.append(barrier)
        if self._committer == threading.get_ident():
            return False
        self._wake()
        return True

    def flush(self) -> None:
        """Sync all that every run has drafted."""
        notice_fork()
        futures.wait([each for buffer in list(self._open) for each in buffer.scrubbing.copy()])
        self._commit([*self._open, *self._unsynced])

    @contextmanager
    def paused_for_fork(self) -> Iterator[None]:
        parent, is_in_commit = os.getpid(), self._committer == threading.get_ident()
        with self._background.stopped(may_wait=not is_in_commit), self.turn:
            yield
        if os.getpid() != parent:
            for buffer in self._open:
                buffer.leave_to_parent_process()
        elif not self.is_idle:
            self._is_wanted = True
            self._background.wake()

    def renew_after_fork(self) -> None:
        for buffer in self._open:
            buffer.leave_to_parent_process()
        self._background.leave_to_parent_process()
        self._reset()

    def _commit(self, due: Collection[Buffer] = ()) -> None:
        """A commit is safe to repeat after an interrupt: nothing is let go until it is kept."""
        with self.turn:
            outer = running_call.get()
            try:
                self._committer = threading.get_ident()
                running_call.set(SUSPENDED)
                barriers = self._waiting[:]
                if (now := time.monotonic()) >= self._tick_at:
                    self._tick_at = now + _TICK_SECONDS
                    due = [*due, *self._unsynced, *self._behind(failed=False)]
                buffers, write, sync = dict.fromkeys(due), bool(due), bool(due)
                for barrier in barriers:
                    buffers[barrier.buffer] = None
                    write, sync = write or barrier.write, sync or barrier.sync
                errors = self._persist(buffers, write=write, sync=sync)
                self._crowd = len(self._waiting)
                for barrier in barriers:
                    barrier.settle(errors.get(barrier.buffer))
                del self._waiting[: len(barriers)]
            finally:
                self._committer = None
                running_call.set(outer)

    def _persist(
        self, buffers: Collection[Buffer], *, write: bool, sync: bool
    ) -> dict[Buffer, StorageError]:
        try:
            self.stages.make_batches(buffers)
            batches: list[Batch] = []
            tickets: list[Ticket] = []
            for buffer in buffers:
                batches += buffer.unwritten
                tickets += buffer.tickets
            if not (write and batches) and not (sync and self._unsynced):
                return {}
            claims = [*map(_CLAIM, tickets), self._watcher.probe] if batches else []
            receipt = self._store.append(batches, claims, sync=sync)
        except BaseException as error:
            raise_if_interrupt(error)
            return self._fail([*buffers, *(self._unsynced if sync else ())], _typed(error))
        for ticket, held in zip(tickets, receipt.held, strict=False):
            ticket.held = held
        errors: dict[Buffer, StorageError] = {}
        for buffer in buffers:
            if buffer.segment.run_id in receipt.refused:
                errors[buffer] = _deposed(buffer)
                buffer.fail(errors[buffer])
                buffer.has_ended = True
            else:
                buffer.is_in_store = True
                self._unsynced.add(buffer)
            buffer.unwritten, buffer.tickets = [], []
            if buffer.has_ended and buffer in self._open:
                del self._open[buffer]  # A call here would let a signal handler run first.
        if sync:
            self._unsynced.clear()
        self._watcher.committed(buffers, receipt.held[-1] if claims else None, receipt.stored_bytes)
        return errors

    def _fail(self, buffers: list[Buffer], error: StorageError) -> dict[Buffer, StorageError]:
        """Batches stay with their buffers, to be written if the store comes back."""
        for buffer in buffers:
            buffer.fail(error)
            self._unsynced.discard(buffer)
            if not buffer.is_in_store:  # The run never began, so nothing of it can be lost.
                buffer.has_ended = True
                buffer.unwritten, buffer.tickets = [], []
                self._open.pop(buffer, None)
        return dict.fromkeys(buffers, error)

    def _wake(self) -> None:
        self._is_wanted = True
        if not self._background.wake():
            self._commit()

    def _serve(self) -> float:
        """Do the background thread's work, and return the seconds until the next tick."""
        now, is_wanted, self._is_wanted = time.monotonic(), self._is_wanted, False
        if (is_wanted and self._waiting) or now >= self._tick_at + _GRACE_SECONDS:
            self._gather(now + _GATHER_SECONDS)
            self._commit()
        if now >= self._retry_at and (failed := self._behind(failed=True)):
            self._commit(failed)
            self._retry_at = time.monotonic() + _RETRY_SECONDS
        return self._tick_at + _GRACE_SECONDS - time.monotonic()

    def _gather(self, deadline: float) -> None:
        """Nap while more barriers keep coming, so that one commit serves them all."""
        seen = 0
        while seen < len(self._waiting) < self._crowd and time.monotonic() < deadline:
            seen = len(self._waiting)
            time.sleep(_NAP_SECONDS)

    def _behind(self, *, failed: bool) -> list[Buffer]:
        """Failed runs are retried apart, so that they cannot drag the others down."""
        behind = (each for each in list(self._open) if each.drafts or each.unwritten)
        return [each for each in behind if (each.error is not None) is failed]


def _has_stack_room() -> bool:
    """Near the recursion limit, the background thread has to do the commit."""
    try:
        sys._getframe(sys.getrecursionlimit() - _FRAMES_FOR_A_COMMIT)
    except ValueError:
        return True
    return False


def _typed(error: BaseException) -> StorageError:
    if isinstance(error, StorageError):
        return error
    typed = StorageError(f"the journal cannot be written: {type(error).__name__}")
    typed.__cause__ = error
    return typed


def _deposed(buffer: Buffer) -> StorageError:
    message = f"this process does not hold run {buffer.segment.run_id}: another process has it, "
    return StorageError(message + "or the journal was replaced", "TraceRunNotOwned")
