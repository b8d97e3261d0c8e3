"""The store protocol, in SQL."""

import functools
import itertools
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import astuple, replace

from wakelog.plugin import Batch, Claim, Receipt, Row, Segment, StoredSegment, pause_around_forks
from wakelog_plugins.stores.sqlite.database import Database
from wakelog_plugins.stores.sqlite.owners import Owners

_SEGMENTS_AT_ONCE = 1000
_BYTES_AT_ONCE = 256 * 1024
_RUNS_REMOVED_AT_ONCE = 100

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
_ENTRY = "SELECT CAST(value AS BLOB) FROM entries WHERE name = ?"
_ENTRIES = """
    SELECT name, CAST(value AS BLOB) FROM entries WHERE name >= ? AND name < ? || x'ff'
    ORDER BY name LIMIT ?"""
_RUN_BYTES = """
    SELECT coalesce(sum(length(body)), 0) FROM batches
    WHERE segment IN (SELECT id FROM segments WHERE run_id = ?)"""
# The count gives an empty commit a page to write; without one it would not sync.
_USAGE = "UPDATE usage SET stored_bytes = stored_bytes + ?, commits = commits + 1"
_STORED_BYTES = "SELECT stored_bytes FROM usage"


class SqliteStore:
    def __init__(self, path: Path, read_only: bool, busy_timeout_seconds: float) -> None:
        self._owners = Owners(path)
        self._database = Database(path, read_only, busy_timeout_seconds, self._owners.release)
        pause_around_forks(self)
        if read_only:
            self._database.attempt(lambda _: None)

    def append(
        self, batches: Iterable[Batch], claims: Sequence[Claim] = (), *, sync: bool
    ) -> Receipt:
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
            held = [_try(connection, claim, claim.run_id not in refused) for claim in claims]
            if sync or added_bytes:
                connection.execute(_USAGE, (added_bytes,))
            return Receipt(
                frozenset(refused), held, connection.execute(_STORED_BYTES).fetchone()[0]
            )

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
            cursor = connection.execute(_ROWS, (segment.run_id, segment.number, from_index))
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
        arguments = (_STORED_BYTES,) if run_id is None else (_RUN_BYTES, run_id)
        return sum(size for (size,) in self._database.read(*arguments))

    def remove(self, runs: Iterable[Sequence[StoredSegment]]) -> list[str]:
        """In short transactions, so that live writers get their turns."""
        removed, remaining = [], iter(runs)
        while some := list(itertools.islice(remaining, _RUNS_REMOVED_AT_ONCE)):
            removed += self._database.write(functools.partial(self._remove, some), sync=True)
            self._database.give_way()
        self._database.shrink()
        return removed

    def _remove(
        self, runs: list[Sequence[StoredSegment]], connection: sqlite3.Connection
    ) -> list[str]:
        removed = []
        for segments in runs:
            run_id = segments[0].segment.run_id
            if set(self.segments(run_id)) == set(segments):
                connection.execute(_USAGE, (-self.stored_bytes(run_id),))
                positions = [(each.position,) for each in segments]
                connection.executemany("DELETE FROM batches WHERE segment = ?", positions)
                connection.executemany("DELETE FROM segments WHERE id = ?", positions)
                removed.append(run_id)
        return removed

    def identity(self) -> str:
        return self._database.attempt(lambda _: self._owners.claim())

    def is_alive(self, identity: str) -> bool:
        return self._owners.is_alive(identity)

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


def _try(connection: sqlite3.Connection, claim: Claim, allowed: bool) -> bytes | None:
    held: bytes | None = (connection.execute(_ENTRY, (claim.name,)).fetchone() or [None])[0]
    if not allowed or held != claim.expected or held == claim.value:
        return held
    if claim.value is None:
        connection.execute("DELETE FROM entries WHERE name = ?", (claim.name,))
    else:
        connection.execute("REPLACE INTO entries VALUES (?, ?)", (claim.name, claim.value))
    return claim.value
