"""`wakelog export --follow`: appends to a file or a stream, and repairs a write cut by a crash."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, BinaryIO

from wakelog.base.errors import Conflict, PluginError
from wakelog.base.files import sync_file, sync_folder
from wakelog.cli import terminal
from wakelog.config.exporting import Exporter
from wakelog.format import jsontext
from wakelog.format.documents import Trace
from wakelog.journal.cursors import Cursor
from wakelog.journal.following import catch_up
from wakelog.journal.leases import take_lease
from wakelog.journal.reader import StoredDocument, in_sequence
from wakelog.journal.store import Store
lazy from wakelog.query.observed import awaits_root
lazy from wakelog.views.observed import RUN_PREFIX

ROOT_SECONDS = 3600
_POLL_SECONDS = 0.2
_FIRST_WAIT_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 60
_RETRIES_OF_ONCE = 4
_CHUNK_BYTES = 1024 * 1024


def follow(
    store: Store,
    name: str,
    first_position: int,
    exporter: Exporter,
    path: Path | None,
    is_wanted: Callable[[str], bool],
    *,
    live: bool,
    once: bool,
    needs_roots: bool,
) -> None:
    """Export the runs whose ids are wanted, from the cursor `name`, until interrupted.

    Only one process follows a cursor at a time, and any others stand by. With `needs_roots`,
    spans wait for their root, which comes last and says whose they are.
    """
    if not take_lease(store, name):
        if once:
            raise Conflict(f"another process follows cursor '{name}'", "CursorConflict")
        terminal.tell(f"another process follows cursor '{name}'; standing by")
        while not take_lease(store, name):
            time.sleep(_POLL_SECONDS)
    cursor = Cursor(store, name, first_position)
    with ExitStack() as stack:
        output: _Stream | _File
        if path is None:
            output = _Stream(stack.enter_context(terminal.data_output()))
        elif path.exists() and not path.is_file():
            output = _Stream(stack.enter_context(path.open("wb")))
        else:
            output = stack.enter_context(closing(_File(path, cursor.mark)))
        roots = _Roots(cursor) if needs_roots else None
        feed = _Feed(exporter, output, is_wanted, roots, live=live)
        cursor.save(feed.sync())
        _catch_up_at_last(cursor, feed, once=once)
        feed.is_first_turn = False
        _catch_up_at_last(cursor, feed, once=once)
        if once and roots and roots.awaited:
            terminal.tell(f"runs whose spans wait for their root: {len(roots.awaited):,}")
        while not once:
            time.sleep(_POLL_SECONDS)
            _catch_up_at_last(cursor, feed, once=once)


def _catch_up_at_last(cursor: Cursor, feed: _Feed, *, once: bool) -> None:
    """After the exporter fails, give it the same segment again, and wait longer each time."""
    failures = 0
    while True:
        delivered = feed.delivered
        try:
            return catch_up(cursor, feed)
        except PluginError as error:
            failures = failures + 1 if feed.delivered == delivered else 1
            if error.code != "ExportFailed" or (once and failures > _RETRIES_OF_ONCE):
                raise
            seconds = min(_FIRST_WAIT_SECONDS * 2 ** min(failures - 1, 16), _LONGEST_WAIT_SECONDS)
            terminal.tell(f"{error}; trying again in {seconds:g} s")
            time.sleep(seconds)


class _Roots:
    """Puts off the runs that lack their root span, until no span has come for an hour."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self.awaited: dict[str, int] = {}  # The number of segments of each run that is put off.

    def is_awaited(self, document: StoredDocument) -> bool:
        run_id, store = document.stored.segment.run_id, document.store
        if not run_id.startswith(RUN_PREFIX) or not (parts := in_sequence(store.segments(run_id))):
            return False
        lacks_root = self.awaited.pop(run_id, 0) == len(parts) or awaits_root(store, parts)
        if lacks_root and self._cursor.seconds_awaited(run_id, len(parts)) < ROOT_SECONDS:
            self.awaited[run_id] = len(parts)
        return run_id in self.awaited


class _Feed:
    def __init__(
        self,
        exporter: Exporter,
        output: _Stream | _File,
        is_wanted: Callable[[str], bool],
        roots: _Roots | None,
        *,
        live: bool,
    ) -> None:
        self._exporter, self._output, self.live = exporter, output, live
        self._is_wanted, self._roots = is_wanted, roots
        self.is_first_turn = True
        self.delivered = 0

    def deliver(self, document: StoredDocument, index: int) -> bool:
        """Export the segment to a spool and then append it, so a failed export writes nothing.

        On the first turn, other segments are put off until the one that a crash cut is complete.
        """
        if self._roots and self._roots.is_awaited(document):
            return False
        if not self._is_wanted(document.stored.segment.run_id):
            return True
        spool: Any
        with tempfile.SpooledTemporaryFile(8 * _CHUNK_BYTES) as spool:
            if self._output.is_new():
                self._exporter.write_heading(spool)
            if self.live:
                for _, text in document.rows(index):
                    self._exporter.write_events(jsontext.decode_lines(text), spool)
            else:
                self._exporter.write_trace(Trace([document]), spool)
            spool.seek(0)
            self.delivered += 1
            return self._output.append(spool, only_if_next=self.is_first_turn)

    def sync(self) -> str:
        return self._output.sync()


class _Stream:
    def __init__(self, out: BinaryIO) -> None:
        self._out, self._is_new = out, True

    def is_new(self) -> bool:
        return self._is_new

    def append(self, source: BinaryIO, *, only_if_next: bool) -> bool:
        shutil.copyfileobj(source, self._out, _CHUNK_BYTES)
        self._out.flush()
        self._is_new = False
        return True

    def sync(self) -> str:
        return ""


class _File:
    """An output file. The cursor's mark holds its inode and how many bytes are accounted for.

    Any bytes past that count were written just before a crash, and are about to be exported again.
    """

    def __init__(self, path: Path, mark: str) -> None:
        self._path = path
        self._accounted: int
        self._open()
        inode, _, size = mark.partition(":")
        if inode == str(self._inode):
            self._accounted = min(int(size), self._accounted)

    def _open(self) -> None:
        self._file = open(self._path, "a+b", opener=_open_private)  # noqa: SIM115
        sync_folder(self._path.parent)
        status = os.fstat(self._file.fileno())
        self._inode, self._accounted, self._synced = status.st_ino, status.st_size, -1

    def is_new(self) -> bool:
        """Tell whether the file starts anew, as it does once a rotation has moved or emptied it."""
        with suppress(FileNotFoundError):
            if (status := self._path.stat()).st_ino == self._inode:
                self._accounted = min(self._accounted, status.st_size)
                return not self._accounted
        self.sync()
        self.close()
        self._open()
        return not self._accounted

    def append(self, source: BinaryIO, *, only_if_next: bool) -> bool:
        """Write the part of `source` that the file lacks, which completes a torn record.

        If the unaccounted bytes differ from `source`, write all of `source` on a new line, or with
        `only_if_next` write nothing and return False.
        """
        file = self._file
        file.seek(self._accounted)
        while (present := file.read(_CHUNK_BYTES)) and (wanted := source.read(len(present))):
            if not present.startswith(wanted):
                if only_if_next:
                    return False
                file.seek(-1, os.SEEK_END)
                file.write(b"" if file.read(1) == b"\n" else b"\n")
                source.seek(0)
                break
        if rest := source.read(_CHUNK_BYTES):
            file.write(rest)
            shutil.copyfileobj(source, file, _CHUNK_BYTES)
            file.flush()
            self._accounted = file.seek(0, os.SEEK_END)
        else:
            self._accounted += source.tell()
        return True

    def sync(self) -> str:
        if self._synced != self._accounted:
            sync_file(self._file.fileno())
            self._synced = self._accounted
        return f"{self._inode}:{self._accounted}"

    def close(self) -> None:
        self._file.close()


def _open_private(name: str, flags: int) -> int:
    return os.open(name, flags, 0o600)
