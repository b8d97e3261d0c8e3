"""The persist stage: one commit at a time, shared by every barrier that is waiting.

A thread that finds the writer free commits by itself, which saves two thread switches. All
others queue for the background thread, which also syncs whatever has waited for a tick.
"""

import operator
import os
import queue
import sys
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from wakelog.bus.barrier import Barrier
from wakelog.bus.buffer import Buffer
from wakelog.bus.chain import Chain
from wakelog.bus.drafts import IN_HOOK, Ticket, current
from wakelog.bus.quota import Quota
from wakelog.errors import StorageError
from wakelog.forking import pause_around_forks
from wakelog.journal import killswitch
from wakelog.journal.store import Batch, Store

_TICK_SECONDS = 0.05
_GRACE_SECONDS = 0.02  # A busy caller's own commit does the tick's work more cheaply.
_GATHER_SECONDS = 0.005
_NAP_SECONDS = 0.0002
_IDLE_SECONDS = 1.0
_RETRY_SECONDS = 2.0
_FRAMES_FOR_A_COMMIT = 200
_CLAIM = operator.attrgetter("claim")


class Writer:
    def __init__(self, chain: Chain, store: Store, quota: Quota) -> None:
        self._chain = chain
        self._store = store
        self._quota = quota
        self._reset()
        pause_around_forks(self)

    def _reset(self) -> None:
        self.turn = threading.RLock()  # Held while hooks or the store are called.
        self._committer: int | None = None
        self._open: dict[Buffer, None] = {}
        self._unsynced: set[Buffer] = set()
        self.attempts: set[object] = set()  # At effects: the store must stay alive for them.
        self._waiting: list[Barrier] = []
        self._crowd = 0  # How many barriers the last commit had, and how many had come by its end.
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._tick_at = self._retry_at = time.monotonic() + _TICK_SECONDS
        self._thread_lock = threading.RLock()
        self._thread: threading.Thread | None = None

    @property
    def idle(self) -> bool:
        return not (self._open or self._unsynced or self._waiting or self.attempts)

    @property
    def has_open_runs(self) -> bool:
        return any(buffer.recording for buffer in list(self._open))

    def adopt(self, buffer: Buffer) -> None:
        self._open[buffer] = None
        self._ensure_thread()

    def commit_or_queue(self, barrier: Barrier) -> bool:
        """Returns whether the caller may wait for the barrier to settle."""
        if self._committer is not None or self._waiting or self._crowd > 2 or not _has_stack_room():
            return self.queue(barrier)
        try:
            self._waiting.append(barrier)
            self._commit()
        finally:
            if self._waiting:  # Others came, or a signal cut this commit short.
                self._wake()
        return True

    def queue(self, barrier: Barrier) -> bool:
        """Returns whether the caller may wait: a finalizer that runs inside a commit may not."""
        self._waiting.append(barrier)
        if self._committer == threading.get_ident():
            return False
        self._wake()
        return True

    def flush(self) -> None:
        """Sync all that every run has drafted."""
        self._commit([*self._open, *self._unsynced])

    @contextmanager
    def paused_for_fork(self) -> Iterator[None]:
        parent = os.getpid()
        with self.turn:
            yield
        if os.getpid() != parent:
            for buffer in self._open:
                buffer.recording, buffer.inherited = False, True
                buffer.drafts.clear()
                buffer.drop_unwritten()
            self._reset()

    def _commit(self, due: Collection[Buffer] = ()) -> None:
        """Safe to repeat after an interrupt at any point: nothing is let go until it is kept."""
        with self.turn:
            outer = current.get()
            try:
                self._committer = threading.get_ident()
                current.set(IN_HOOK)
                barriers = self._waiting[:]
                if (now := time.monotonic()) >= self._tick_at:
                    self._tick_at = now + _TICK_SECONDS
                    due = [*due, *self._unsynced, *self._behind(failed=False)]
                buffers, write, sync = dict.fromkeys(due), bool(due), bool(due)
                for barrier in barriers:
                    buffers[barrier.buffer] = None
                    write, sync = write or barrier.write, sync or barrier.sync
                errors = self._persist(buffers, write, sync)
                self._crowd = len(self._waiting)
                for barrier in barriers:
                    barrier.settle(errors.get(barrier.buffer))
                del self._waiting[: len(barriers)]
            finally:
                self._committer = None
                current.set(outer)

    def _persist(
        self, buffers: Collection[Buffer], write: bool, sync: bool
    ) -> dict[Buffer, StorageError]:
        try:
            self._chain.advance(buffers)
            batches: list[Batch] = []
            tickets: list[Ticket] = []
            for buffer in buffers:
                batches += buffer.unwritten
                tickets += buffer.tickets
            if not (write and batches) and not (sync and self._unsynced):
                return {}
            claims = [*map(_CLAIM, tickets), killswitch.PROBE] if batches else []
            receipt = self._store.append(batches, claims, sync=sync)
        except BaseException as error:
            if _is_interrupt(error):
                raise
            return self._fail([*buffers, *(self._unsynced if sync else ())], _typed(error))
        for ticket, held in zip(tickets, receipt.held, strict=False):
            ticket.held = held
        switch = receipt.held[-1] if claims else None
        has_room = self._quota.note(receipt.stored_bytes)
        errors: dict[Buffer, StorageError] = {}
        for buffer in buffers:
            if buffer.segment.run_id in receipt.refused:
                buffer.fail(errors.setdefault(buffer, _deposed(buffer)))
                buffer.ended = True
            else:
                buffer.stored = True
                self._unsynced.add(buffer)
            if switch and (scope := killswitch.scope_for(buffer.segment.run_id, switch)):
                buffer.killed, buffer.governed = scope, True
            buffer.drop_unwritten()
            if buffer.ended:
                self._open.pop(buffer, None)
            elif not has_room and buffer.recording:
                buffer.fail(self._quota.error())
        if sync:
            self._unsynced.clear()
        return errors

    def _fail(self, buffers: list[Buffer], error: StorageError) -> dict[Buffer, StorageError]:
        """Batches stay with their buffers, to be written if the store comes back."""
        for buffer in buffers:
            buffer.fail(error)
            self._unsynced.discard(buffer)
            if not buffer.stored:  # The run never began, so nothing of it can be lost.
                buffer.ended = True
                buffer.drop_unwritten()
                self._open.pop(buffer, None)
        return dict.fromkeys(buffers, error)

    def _wake(self) -> None:
        self._wakeups.put(None)
        if not self._ensure_thread():
            self._commit()

    def _ensure_thread(self) -> bool:
        with self._thread_lock:
            if self._thread is None:
                thread = threading.Thread(target=self._serve, name="wakelog-writer", daemon=True)
                with suppress(RuntimeError):  # None can start during shutdown.
                    thread.start()
                    self._thread = thread
        return self._thread is not None

    def _serve(self) -> None:
        busy_at = time.monotonic()
        while True:
            woken = False
            with suppress(queue.Empty):
                self._wakeups.get(timeout=max(self._tick_at + _GRACE_SECONDS - time.monotonic(), 0))
                woken = True
            now = time.monotonic()
            if (woken and self._waiting) or now >= self._tick_at + _GRACE_SECONDS:
                self._gather(now + _GATHER_SECONDS)
                self._commit()
            if now >= self._retry_at and (failed := self._behind(failed=True)):
                self._commit(failed)
                self._retry_at = time.monotonic() + _RETRY_SECONDS
            with self._thread_lock:
                if not self.idle:
                    busy_at = now
                elif now > busy_at + _IDLE_SECONDS:
                    self._thread = None
                    return

    def _gather(self, deadline: float) -> None:
        """While more keep coming, let them. Else each call that frees the GIL would be a switch."""
        count = 0
        while count < (count := len(self._waiting)) < self._crowd and time.monotonic() < deadline:
            time.sleep(_NAP_SECONDS)
        while not self._wakeups.empty():
            self._wakeups.get()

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


def _is_interrupt(error: BaseException) -> bool:
    """Ctrl-C, or an exit from a signal handler. Only the main thread gets those."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    return in_main_thread and not isinstance(error, Exception)


def _typed(error: BaseException) -> StorageError:
    if isinstance(error, StorageError):
        return error
    typed = StorageError(f"the journal cannot be written: {type(error).__name__}")
    typed.__cause__ = error
    return typed


def _deposed(buffer: Buffer) -> StorageError:
    message = f"this process does not hold run {buffer.segment.run_id}: another process has it, "
    return StorageError(message + "or the journal was replaced", "TraceRunNotOwned")
