"""A lease stands for the life of a store: other hosts take a store for dead once it runs out."""

import contextvars
import os
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from wakelog import StorageError
from wakelog.plugin import raise_if_interrupt
from wakelog_plugins.stores.postgresql.database import Database

_RENEWALS_A_TERM = 5
_JOIN_SECONDS = 0.25  # A fork waits no longer than this for a renewal that is under way.

_TAKE = """
    WITH swept AS (DELETE FROM wakelog_leases WHERE id IN (
        SELECT id FROM wakelog_leases WHERE expires_at < now() FOR UPDATE SKIP LOCKED))
    INSERT INTO wakelog_leases (expires_at) VALUES (clock_timestamp() + $1 * interval '1 ms')
    RETURNING id"""
# A lease is not renewed in its last tenth, when another process might see it dead before the
# renewal commits. The test against now() lets the index skip the row's old versions.
_RENEW = """
    UPDATE wakelog_leases SET expires_at = clock_timestamp() + $1 * interval '1 ms'
    WHERE id = $2 AND expires_at > now() AND expires_at > clock_timestamp() + $1 * interval '0.1 ms'
    RETURNING id"""
_GIVE_UP = "DELETE FROM wakelog_leases WHERE id = $1"


class Lease:
    """A thread renews the lease on a connection of its own, so no long append can delay that."""

    def __init__(self, database: Database, own_database: Database, seconds: float) -> None:
        self._database, self._own_database = database, own_database
        self._term_ms = round(seconds * 1000)
        self._interval_seconds = seconds / _RENEWALS_A_TERM
        self._due_at = time.monotonic() + self._interval_seconds
        self._process = os.getpid()
        self._thread: threading.Thread | None = None
        self._stop: queue.SimpleQueue[None] = queue.SimpleQueue()
        self.is_over = False
        self.id: int = database.query(_TAKE, self._term_ms)[0][0]

    def keep_renewing(self) -> None:
        """Start the thread, unless it runs. An interrupt may have cut an earlier start short."""
        if self.is_over or (self._thread and self._thread.is_alive()):
            return
        self._stop.put(None)
        self._stop = stop = queue.SimpleQueue[None]()
        try:
            self._thread = threading.Thread(
                target=self._renew_until,
                args=[stop],
                name="wakelog-lease",
                daemon=True,
                context=contextvars.Context(),
            )
            self._thread.start()
        except Exception as error:  # While Python shuts down, the first term has to be enough.
            raise_if_interrupt(error)

    @contextmanager
    def without_thread(self) -> Iterator[None]:
        """End the thread for the time of a fork, since Python warns of a fork beside threads."""
        try:
            if thread := self._stop_thread():
                thread.join(_JOIN_SECONDS)
            yield
        finally:
            if os.getpid() == self._process:
                self.keep_renewing()

    def give_up(self) -> None:
        """End the lease now. If the server cannot be reached, the lease runs out by itself."""
        self.is_over = True
        thread = self._stop_thread()
        try:
            self._database.query(_GIVE_UP, self.id)
        except StorageError as error:
            raise_if_interrupt(error)
        if thread:
            thread.join(_JOIN_SECONDS)

    def _stop_thread(self) -> threading.Thread | None:
        """Ask the thread to end, and return it if it can be waited for."""
        thread, self._thread = self._thread, None
        self._stop.put(None)
        is_other = thread is not threading.current_thread()
        return thread if thread and is_other and thread.is_alive() else None

    def _renew_until(self, stop: queue.SimpleQueue[None]) -> None:
        while not self.is_over and os.getpid() == self._process:  # A greenlet outlives a fork.
            if time.monotonic() >= self._due_at:
                self._due_at = time.monotonic() + self._interval_seconds
                with suppress(StorageError):
                    if not self._own_database.query(_RENEW, self._term_ms, self.id):
                        self.is_over = True
            with suppress(queue.Empty):
                stop.get(timeout=max(self._due_at - time.monotonic(), 0))
                break
        if self.is_over:
            self._own_database.close()
