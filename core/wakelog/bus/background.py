"""The writer's background thread, which runs only while there is work."""

import ctypes
import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from wakelog.base.threads import start_thread


class Background:
    def __init__(self, work: Callable[[], float], is_idle: Callable[[], bool]) -> None:
        """`work` is called after each wake-up, and returns the seconds until it is due anyway."""
        self._work = work
        self._is_idle = is_idle
        self._lock = threading.RLock()
        self._wakeups: queue.SimpleQueue[None] | None = None  # Each thread has its own.
        self._join: Callable[[], None] | None = None
        self._pauses = 0

    def start(self) -> bool:
        """Return False if no thread can be had, as during shutdown."""
        with self._lock:
            if self._wakeups is not None or self._pauses:
                return True
            wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()  # gevent may have replaced it.
            self._join = start_thread("writer", lambda: self._serve(wakeups))
            self._wakeups = wakeups if self._join else None
            return self._wakeups is not None

    def wake(self) -> bool:
        is_running = self.start()
        if (wakeups := self._wakeups) is not None:
            wakeups.put(None)
        return is_running

    @contextmanager
    def stopped(self, *, may_wait: bool) -> Iterator[None]:
        """Python warns of a fork in a process with threads, so the thread ends before one."""
        with self._lock:
            wakeups, self._wakeups = self._wakeups, None
            self._pauses += 1
        try:
            if wakeups is not None:
                wakeups.put(None)
            if self._join and may_wait:
                self._join()
            yield
        finally:
            self._pauses -= 1

    def leave_to_parent_process(self) -> None:
        """Freeing a thread's handle detaches the thread, whose id may be another's in a child."""
        if self._join:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._join))

    def _serve(self, wakeups: queue.SimpleQueue[None]) -> None:
        """The thread ends as soon as it is idle: a fork in C may catch it holding the GIL."""
        while True:
            with self._lock:
                if self._wakeups is not wakeups:
                    return
                if self._is_idle():
                    self._wakeups = None
                    return
            seconds = self._work()
            try:
                wakeups.get(timeout=max(seconds, 0))
                while True:
                    wakeups.get_nowait()
            except queue.Empty:
                pass
