"""The store protocol, in SQL."""

import itertools
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from wakelog.plugin import Batch, Claim, Receipt, Row, Segment, StoredSegment, pause_around_forks
from wakelog_plugins.stores.sqlite import queries
from wakelog_plugins.stores.sqlite.appending import Appender, place_tail
from wakelog_plugins.stores.sqlite.database import Database
from wakelog_plugins.stores.sqlite.owners import Owners

_SEGMENTS_AT_ONCE = 1000
_BYTES_AT_ONCE = 256 * 1024
_RUNS_REMOVED_AT_ONCE = 100

_SEGMENTS = f"""
    SELECT id, owner, state, ended_at, {queries.END_INDEX},
        run_id, number, segment_id, CAST(header AS BLOB), start_index, started_at, imported
    FROM segments"""
_ENTRIES = """
    SELECT name, CAST(value AS BLOB) FROM entries WHERE name >= ? AND name < ? || x'ff'
    ORDER BY name LIMIT ?"""
_OF_RUN = "segment IN (SELECT id FROM segments WHERE run_id = ?1)"
_REMOVE = (
    f"UPDATE totals SET removed = removed + ({queries.RUN_BYTES})",
    f"DELETE FROM batches WHERE id IN (SELECT batch FROM places WHERE {_OF_RUN})",
    f"DELETE FROM places WHERE {_OF_RUN}",
    "DELETE FROM segments WHERE run_id = ?1",
)


class SqliteStore:
    def __init__(self, path: Path, read_only: bool, busy_timeout_seconds: float) -> None:
        self._owners = Owners(path)
        self._appender = Appender(self._owners)
        self._database = Database(path, read_only, busy_timeout_seconds, self._let_go)
        pause_around_forks(self)
        if read_only:
            self._database.attempt(lambda _: None)

    def append(
        self, batches: Iterable[Batch], claims: Sequence[Claim] = (), *, sync: bool
    ) -> Receipt:
        return self._database.write(sync, self._appender.append, batches, claims)

    def segments(self, run_id: str | None = None, after: int = 0) -> Iterator[StoredSegment]:
        if run_id is not None:
            query = f"{_SEGMENTS} WHERE run_id = ? AND id > ? ORDER BY number"
            yield from map(self._stored, self._database.read(query, run_id, after))
            return
        query = f"{_SEGMENTS} WHERE id > ? ORDER BY id LIMIT {_SEGMENTS_AT_ONCE}"
        while found := self._database.read(query, after):
            yield from map(self._stored, found)
            after = found[-1][0]

    def newest_first(self, before: int | None = None) -> Iterator[StoredSegment]:
        query, below = f"{_SEGMENTS} WHERE id < ? ORDER BY id DESC LIMIT 200", before or 2**63 - 1
        while found := self._database.read(query, below):
            yield from map(self._stored, found)
            below = found[-1][0]

    def _stored(self, cells: Any) -> StoredSegment:
        died = cells[2] == "recording" and not self._owners.is_alive(cells[1])
        if died:  # Or it ended and left since we looked.
            cells = [*self._database.read(f"{_SEGMENTS} WHERE id = ?", cells[0]), cells][0]
        state, ended_at, end_index = cells[2:5]
        segment = replace(Segment(*cells[5:]), imported=bool(cells[-1]))
        if died and state == "recording":
            return StoredSegment(segment, cells[0], end_index, "interrupted", ended_at)
        return StoredSegment(segment, cells[0], end_index, state, ended_at)

    def rows(self, segment: Segment, from_index: int) -> Iterator[Row]:
        def some(connection: sqlite3.Connection) -> list[Row]:
            rows, size = [], 0
            cursor = connection.execute(queries.ROWS, (segment.run_id, segment.number, from_index))
            while size < wanted_bytes and (cells := cursor.fetchone()):
                rows.append(Row(*cells))
                size += 1 + len(rows[-1].body)
            cursor.close()
            return rows

        wanted_bytes = 1  # Often the first row is all that is wanted.
        while rows := self._database.attempt(some):
            yield from rows
            from_index, wanted_bytes = rows[-1].end_index, _BYTES_AT_ONCE

    def find_runs(self, prefix: str, limit: int) -> list[str]:
        if not prefix and limit == 1:
            found = self._database.read("SELECT run_id FROM segments ORDER BY id DESC LIMIT 1")
        else:
            query = """SELECT run_id FROM segments WHERE run_id >= ? AND run_id < ? || x'ff'
                GROUP BY run_id ORDER BY max(id) DESC LIMIT ?"""
            found = self._database.read(query, prefix, prefix, limit)
        return [run_id for (run_id,) in found]

    def entries(self, prefix: str) -> Iterator[tuple[str, bytes]]:
        start, limit = prefix, 1  # Often the first is all that is wanted.
        while found := self._database.read(_ENTRIES, start, prefix, limit):
            yield from found
            start, limit = found[-1][0] + "\0", _SEGMENTS_AT_ONCE

    def stored_bytes(self, run_id: str | None = None) -> int:
        if run_id is not None:
            return sum(size for (size,) in self._database.read(queries.RUN_BYTES, run_id))
        return sum(written - removed for written, _, removed in self._database.read(queries.TOTALS))

    def remove(self, runs: Iterable[Sequence[StoredSegment]]) -> list[str]:
        """In short transactions, so that live writers get their turns."""
        removed, remaining = [], iter(runs)
        while some := list(itertools.islice(remaining, _RUNS_REMOVED_AT_ONCE)):
            removed += self._database.write(True, self._remove, some)
            self._database.give_way()
        self._database.shrink()
        return removed

    def _remove(self, cursor: sqlite3.Cursor, runs: list[Sequence[StoredSegment]]) -> list[str]:
        place_tail(cursor)
        removed = []
        for segments in runs:
            run_id = segments[0].segment.run_id
            if set(self.segments(run_id)) == set(segments):
                for statement in _REMOVE:
                    cursor.execute(statement, (run_id,))
                removed.append(run_id)
        return removed

    def identity(self) -> str:
        return self._database.attempt(lambda _: self._owners.claim())

    def is_alive(self, identity: str) -> bool:
        return self._owners.is_alive(identity)

    def close(self) -> None:
        with self._database.lock:
            self._database.close()
            self._let_go()

    def _let_go(self) -> None:
        self._owners.release()
        self._appender.forget()

    @contextmanager
    def paused_for_fork(self) -> Iterator[None]:
        """SQLite's locks do not survive a fork: a child with an inherited connection loses data."""
        parent = os.getpid()
        with self._database.lock:
            self._database.close()
            yield
        if os.getpid() != parent:
            self._database.lock = threading.RLock()
            self._owners.forget()
            self._appender.forget()
