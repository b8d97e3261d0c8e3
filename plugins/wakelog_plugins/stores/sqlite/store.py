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
_COUNT_FROM_BYTES = 64 * 1024

_FIRST, _LAST = "(segments.id << 32)", "(segments.id << 32) + 0xFFFFFFFF"
_OF_SEGMENT = f"batches.id BETWEEN {_FIRST} AND {_LAST}"
_END_INDEX = f"""coalesce(
    (SELECT end_index FROM batches WHERE {_OF_SEGMENT} ORDER BY id DESC LIMIT 1), start_index)"""
_SEGMENTS = f"""
    SELECT id, owner, state, ended_at, {_END_INDEX},
        run_id, number, segment_id, CAST(header AS BLOB), start_index, started_at, imported
    FROM segments"""
_ROWS = f"""
    SELECT first_index, end_index, CAST(body AS BLOB), CAST(digest AS BLOB) FROM segments, batches
    WHERE run_id = ? AND number = ?
        AND batches.id > {_FIRST} + min(max(? - start_index, 0), 0xFFFFFFFF)
        AND batches.id <= {_LAST}
    ORDER BY batches.id"""
# The fence: a row goes in only where its segment ends, and only for that segment's owner.
_APPEND = f"""
    INSERT OR IGNORE INTO batches VALUES (coalesce((
        SELECT {_FIRST} + ?2 - start_index FROM segments
        WHERE run_id = ?5 AND number = ?6 AND segment_id = ?7 AND owner IS ?8 AND {_END_INDEX} = ?1
            AND state = CASE WHEN imported THEN 'interrupted' ELSE 'recording' END
            AND ?2 - start_index <= 0xFFFFFFFF
    ), 0), ?1, ?2, ?3, ?4)"""
_END = "UPDATE segments SET state = ?, ended_at = ?, owner = NULL WHERE run_id = ? AND number = ?"
_COUNT = "UPDATE segments SET counted_bytes = counted_bytes + ? WHERE run_id = ? AND number = ?"
_ENTRY = "SELECT CAST(value AS BLOB) FROM entries WHERE name = ?"
_ENTRIES = """
    SELECT name, CAST(value AS BLOB) FROM entries WHERE name >= ? AND name < ? || x'ff'
    ORDER BY name LIMIT ?"""
_RUN_BYTES = f"""
    SELECT coalesce(sum(length(body)), 0) FROM segments, batches
    WHERE run_id = ? AND {_OF_SEGMENT}"""
# The count gives an empty commit a page to write; without one it would not sync.
_USAGE = "UPDATE usage SET stored_bytes = stored_bytes + ?, commits = commits + 1"
_STORED_BYTES = "SELECT stored_bytes FROM usage"


class SqliteStore:
    def __init__(self, path: Path, read_only: bool, busy_timeout_seconds: float) -> None:
        self._owners = Owners(path)
        self._database = Database(path, read_only, busy_timeout_seconds, self._let_go)
        # Bytes of open segments that `usage` lacks: counting each would write a page for each.
        self._uncounted: dict[tuple[str, int], int] = {}
        pause_around_forks(self)
        if read_only:
            self._database.attempt(lambda _: None)

    def append(
        self, batches: Iterable[Batch], claims: Sequence[Claim] = (), *, sync: bool
    ) -> Receipt:
        def work(connection: sqlite3.Connection) -> Receipt:
            refused: set[str] = set()
            ended, uncounted, has_written = [], self._uncounted.copy(), False
            for batch in batches:
                segment = batch.segment
                if segment.run_id in refused:
                    continue
                if self._append(connection, batch):
                    key, has_written = (segment.run_id, segment.number), True
                    uncounted[key] = uncounted.get(key, 0) + len(batch.row.body)
                    if batch.state != "recording":
                        ended.append(key)
                elif not self._holds(connection, batch):
                    refused.add(segment.run_id)
            held = [_try(connection, claim, claim.run_id not in refused) for claim in claims]
            due = list(uncounted) if sum(uncounted.values()) >= _COUNT_FROM_BYTES else ended
            if due or (sync and not has_written):
                counts = [(uncounted.pop(key, 0), *key) for key in due]
                added = sum(each[0] for each in counts if connection.execute(_COUNT, each).rowcount)
                connection.execute(_USAGE, (added,))
            (counted,) = connection.execute(_STORED_BYTES).fetchone()
            connection.execute("COMMIT")
            self._uncounted = uncounted
            return Receipt(frozenset(refused), held, counted + sum(uncounted.values()))

        return self._database.write(work, sync=sync)

    def _append(self, connection: sqlite3.Connection, batch: Batch) -> bool:
        segment, row = batch.segment, batch.row
        owner = None if segment.imported else self._owners.claim()
        if batch.opens_segment and not self._open_segment(connection, segment, owner):
            return False
        key = (segment.run_id, segment.number)
        cells = (row.first_index, row.end_index, row.digest, row.body)
        fence = (*key, segment.segment_id, owner)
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
            "INSERT INTO segments VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?, 0)",
            (*astuple(segment), "interrupted" if segment.imported else "recording", owner),
        )
        return True

    def _holds(self, connection: sqlite3.Connection, batch: Batch) -> bool:
        key = (batch.segment.run_id, batch.segment.number, batch.row.first_index)
        cells = connection.execute(f"{_ROWS} LIMIT 1", key).fetchone()
        return cells is not None and Row(*cells) == batch.row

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
        uncounted = sum(self._uncounted.values()) if run_id is None else 0
        return uncounted + sum(size for (size,) in self._database.read(*arguments))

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
                counted = "SELECT -sum(counted_bytes) FROM segments WHERE run_id = ?"
                connection.execute(_USAGE, connection.execute(counted, (run_id,)).fetchone())
                ranges = [(each.position << 32, each.position + 1 << 32) for each in segments]
                connection.executemany("DELETE FROM batches WHERE id >= ? AND id < ?", ranges)
                connection.execute("DELETE FROM segments WHERE run_id = ?", (run_id,))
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
        self._uncounted = {}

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
            self._uncounted = {}


def _try(connection: sqlite3.Connection, claim: Claim, allowed: bool) -> bytes | None:
    held: bytes | None = (connection.execute(_ENTRY, (claim.name,)).fetchone() or [None])[0]
    if not allowed or held != claim.expected or held == claim.value:
        return held
    if claim.value is None:
        connection.execute("DELETE FROM entries WHERE name = ?", (claim.name,))
    else:
        connection.execute("REPLACE INTO entries VALUES (?, ?)", (claim.name, claim.value))
    return claim.value
