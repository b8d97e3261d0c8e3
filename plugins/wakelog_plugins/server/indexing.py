"""Keeps the journal's index current while the server runs, so that questions need not wait."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import wakelog

_PAUSE_SECONDS = 1
_BUSY_SHARE = 0.3  # The server is busy if it uses this much of a core.
_MAX_PAUSES = 10

_log = logging.getLogger("wakelog")


@contextmanager
def keeping_index(journal: wakelog.Journal) -> Iterator[None]:
    """The thread is a daemon, since a first reading may take longer than a shutdown should."""
    stopped = threading.Event()
    threading.Thread(target=_keep, args=(journal, stopped), name="index", daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


def _keep(journal: wakelog.Journal, stopped: threading.Event) -> None:
    reported = None
    while _paused(stopped):
        try:
            journal.catch_up()
            reported = None
        except wakelog.WakelogError as error:
            if error.code != reported:
                _log.warning("the index is falling behind: %s", error)
            reported = error.code


def _paused(stopped: threading.Event) -> bool:
    """Wait for the next turn, or return False if the server stops.

    A burst of requests goes first, since two busy threads slow each other down. A question that
    comes meanwhile still brings the index level itself.
    """
    for _ in range(_MAX_PAUSES):
        used = time.process_time()
        if stopped.wait(_PAUSE_SECONDS):
            return False
        if time.process_time() - used < _BUSY_SHARE * _PAUSE_SECONDS:
            break
    return True
