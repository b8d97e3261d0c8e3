"""The store protocol, in SQL."""

import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import astuple, replace

from wakelog.plugin import Batch, Receipt, Row, Segment, StoredSegment, pause_around_forks
from wakelog_plugins.stores.sqlite.database import Database
from wakelog_plugins.stores.sqlite.owners import Owners

_SEGMENTS_AT_ONCE = 1000
_BYTES_AT_ONCE = 256 * 1024

_END_INDEX = """coalesce(
    (SELECT max(end_index) FROM batches WHERE segment = segments.id), start_index)"""
_SEGMENTS = f"""
    SELECT id, owner, state, ended_at, {_END_INDEX},
        run_id, number, segment_id, CAST(header AS BLOB), start_index, started_at, imported
    FROM segments"""
_SEGMENT_KEY = "(SELECT id FROM segments WHERE run_id = ? AND number = ?)"
_ROWS = f"""
    SELECT first_index, end_index, CAST(body AS BLOB), CAST(digest AS BLOB) FROM batches
    WHERE segment = {_SEGMENT_KEY} AND end_index > ? ORDER BY end_index"""
# The fence: a row goes in only where its segment ends, and only for that segment's owner.
_APPEND = f"""
    INSERT INTO batches (segment, first_index, end_index, digest, body)
    SELECT id, ?, ?, ?, ? FROM segments
    WHERE run_id = ? AND number = ? AND segment_id = ? AND {_END_INDEX} = ?
        AND state = CASE WHEN imported THEN 'interrupted' ELSE 'recording' END AND owner IS ?"""
_END = f"UPDATE segments SET state = ?, ended_at = ?, owner = NULL WHERE id = {_SEGMENT_KEY}"
_KEEP = "INSERT OR IGNORE INTO named VALUES (?, ?)"


class SqliteStore:
    def __init__(self, path: Path, read_only: bool, busy_timeout_seconds: float) -> None:
        self._database = Database(path, read_only, busy_timeout_seconds)
        self._owners = Owners(path)
        self._kept: dict[str, bytes] = {}
        pause_around_forks(self)
        if read_only:
            self._database.attempt(lambda _: None)

    def append(self, batches: Iterable[Batch], *, sync: bool) -> Receipt:
        def work(connection: sqlite3.Connection) -> Receipt:
            refused: set[str] = set()
            added_bytes = 0
            for batch in batches:
                if batch.segment.run_id in refused:
                    continue
                if self._append(connection, batch):
                    added_bytes += len(batch.row.body)
                elif not self._holds(connection, batch):
                    refused.add(batch.segment.run_id)
            # The count gives an empty commit a page to write; without one it would not sync.
            usage = "UPDATE usage SET stored_bytes = stored_bytes + ?, commits = commits + 1"
            connection.execute(usage, (added_bytes,))
            return Receipt(frozenset(refused))

        if self._database.was_replaced():
            self._start_afresh()
        return self._database.write(work, sync=sync)

    def _append(self, connection: sqlite3.Connection, batch: Batch) -> bool:
        segment, row = batch.segment, batch.row
        owner = None if segment.imported else self._owners.claim()
        if batch.opens_segment and not self._open_segment(connection, segment, owner):
            return False
        key = (segment.run_id, segment.number)
        cells = (row.first_index, row.end_index, row.digest, row.body)
        fence = (*key, segment.segment_id, row.first_index, owner)
        if not connection.execute(_APPEND, cells + fence).rowcount:
            return False
        if batch.state != "recording":
            connection.execute(_END, (batch.state, batch.ended_at, *key))
        return True

    def _open_segment(
        self, connection: sqlite3.Connection, segment: Segment, owner: str | None
    ) -> bool:
        run = (segment.run_id,)
        owners = connection.execute("SELECT owner FROM segments WHERE run_id = ?", run).fetchall()
        if len(owners) != segment.number or any(self._owners.is_alive(each) for (each,) in owners):
            return False
        if owners:
            connection.execute(
                """UPDATE segments SET state = 'interrupted', owner = NULL
                WHERE run_id = ? AND state = 'recording'""",
                run,
            )
        connection.execute(
            "INSERT INTO segments VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?)",
            (*astuple(segment), "interrupted" if segment.imported else "recording", owner),
        )
        return True

    def _holds(self, connection: sqlite3.Connection, batch: Batch) -> bool:
        query = f"SELECT digest FROM batches WHERE segment = {_SEGMENT_KEY} AND end_index = ?"
        key = (batch.segment.run_id, batch.segment.number, batch.row.end_index)
        return bool(connection.execute(query, key).fetchone() == (batch.row.digest,))

    def _start_afresh(self) -> None:
        """The file is gone. Open runs will be refused; new ones need their key and program."""
        self.close()
        for name, value in self._kept.items():
            self.keep(name, value)

    def segments(self, run_id: str | None = None) -> Iterator[StoredSegment]:
        if run_id is not None:
            query = f"{_SEGMENTS} WHERE run_id = ? ORDER BY number"
            yield from map(self._stored, self._database.read(query, run_id))
            return
        query, last = f"{_SEGMENTS} WHERE id > ? ORDER BY id LIMIT {_SEGMENTS_AT_ONCE}", 0
        while found := self._database.read(query, last):
            yield from map(self._stored, found)
            last = found[-1][0]

    def _stored(self, cells: Any) -> StoredSegment:
        died = cells[2] == "recording" and not self._owners.is_alive(cells[1])
        if died:  # Or it ended and left since we looked.
            cells = [*self._database.read(f"{_SEGMENTS} WHERE id = ?", cells[0]), cells][0]
        state, ended_at, end_index = cells[2:5]
        segment = replace(Segment(*cells[5:]), imported=bool(cells[-1]))
        if died and state == "recording":
            return StoredSegment(segment, end_index, "interrupted", ended_at)
        return StoredSegment(segment, end_index, state, ended_at)

    def rows(self, segment: Segment, from_index: int) -> Iterator[Row]:
        def some(connection: sqlite3.Connection) -> list[Row]:
            rows, size = [], 0
            cursor = connection.execute(_ROWS, (segment.run_id, segment.number, from_index))
            while size < _BYTES_AT_ONCE and (cells := cursor.fetchone()):
                rows.append(Row(*cells))
                size += len(rows[-1].body)
            cursor.close()
            return rows

        while rows := self._database.attempt(some):
            yield from rows
            from_index = rows[-1].end_index

    def find_runs(self, prefix: str, limit: int) -> list[str]:
        if not prefix and limit == 1:
            found = self._database.read("SELECT run_id FROM segments ORDER BY id DESC LIMIT 1")
        else:
            query = """SELECT run_id FROM segments WHERE run_id >= ? AND run_id < ? || x'ff'
                GROUP BY run_id ORDER BY max(id) DESC LIMIT ?"""
            found = self._database.read(query, prefix, prefix, limit)
        return [run_id for (run_id,) in found]

    def keep(self, name: str, value: bytes) -> bytes:
        if (kept := self.fetch(name)) is None:
            self._database.write(lambda db: db.execute(_KEEP, (name, value)).close(), sync=True)
            kept = self.fetch(name) or value
        self._kept[name] = kept
        return kept

    def fetch(self, name: str) -> bytes | None:
        found = self._database.read("SELECT CAST(value AS BLOB) FROM named WHERE name = ?", name)
        return found[0][0] if found else None

    def close(self) -> None:
        with self._database.lock:
            self._database.close()
            self._owners.release()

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
