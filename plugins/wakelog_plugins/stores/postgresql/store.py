"""The store protocol, in SQL. Every commit is synchronous, so that a failover loses none."""

import functools
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
import psycopg

from wakelog import StorageError
from wakelog.plugin import Batch, Claim, Receipt, Row, Segment, StoredSegment, pause_around_forks
from wakelog_plugins.stores.postgresql.database import Database
from wakelog_plugins.stores.postgresql.lease import Lease

_AT_ONCE = 500
_ROWS_AT_ONCE = 32
_LAST = 2**63 - 1

_SEGMENTS = """
    SELECT position, end_index, CASE WHEN state = 'recording' AND NOT EXISTS (
            SELECT FROM wakelog_leases WHERE id = owner AND expires_at > statement_timestamp()
        ) THEN 'interrupted' ELSE state END,
        ended_at, run_id, number, segment_id, header, start_index, started_at, imported
    FROM wakelog_segments"""
_ROWS = """
    SELECT first_index, end_index, body, digest FROM wakelog_rows
    WHERE run_id = %s AND number = %s AND end_index > %s ORDER BY end_index LIMIT %s"""
_ENTRIES = """
    SELECT name, value FROM wakelog_entries WHERE name >= %s AND name < %s || chr(1114111)
    ORDER BY name LIMIT %s"""
_REMOVE = """
    WITH segments AS (DELETE FROM wakelog_segments WHERE run_id = %(run)s),
        gone AS (DELETE FROM wakelog_rows WHERE run_id = %(run)s RETURNING length(body) AS size)
    UPDATE wakelog_usage SET stored_bytes = stored_bytes - (SELECT coalesce(sum(size), 0) FROM gone)
    WHERE shard = 0"""

_forgotten: list[object] = []  # In a forked child: the parent's connections, never to be closed.


class PostgresqlStore:
    def __init__(self, url: str, read_only: bool, lease_seconds: float, retry_seconds: float):
        self._new_database = functools.partial(Database, url, read_only, retry_seconds)
        self._lease_seconds = lease_seconds
        self._reset()
        pause_around_forks(self)
        if read_only:
            self._database.attempt(lambda _: None)

    def _reset(self) -> None:
        self._database = self._new_database()
        self._lease: Lease | None = None
        self._leasing = threading.RLock()

    def append(
        self, batches: Iterable[Batch], claims: Sequence[Claim] = (), *, sync: bool
    ) -> Receipt:
        bodies = bytearray()
        given = [_record(batch, bodies) for batch in batches]
        lease = self._own_lease() if any(not each["imported"] for each in given) else None
        # In one order everywhere, or two processes could each wait for the other's entry.
        order = sorted(range(len(claims)), key=lambda number: claims[number].name)
        records, wanted = (
            msgspec.json.encode(each).decode() for each in (given, [claims[n] for n in order])
        )
        query = "SELECT * FROM wakelog_append(%s::bigint, %s::json, %s::bytea, %s::json)"
        ((refused, held, total, is_alive),) = self._database.query(
            query, lease and lease.id, records, bodies, wanted
        )
        if lease and not is_alive:
            lease.over.set()
        return Receipt(
            frozenset(refused), [each for _, each in sorted(zip(order, held, strict=True))], total
        )

    def segments(self, run_id: str | None = None, after: int = 0) -> Iterator[StoredSegment]:
        if run_id is not None:
            query = f"{_SEGMENTS} WHERE run_id = %s AND position > %s ORDER BY number"
            yield from map(_stored, self._database.query(query, run_id, after))
            return
        ((horizon,),) = self._database.query("SELECT wakelog_horizon()")
        query = f"{_SEGMENTS} WHERE position > %s AND position <= %s ORDER BY position LIMIT %s"
        while after < horizon and (found := self._database.query(query, after, horizon, _AT_ONCE)):
            yield from map(_stored, found)
            after = found[-1][0]

    def newest_first(self, before: int | None = None) -> Iterator[StoredSegment]:
        query = f"{_SEGMENTS} WHERE position < %s ORDER BY position DESC LIMIT 200"
        while found := self._database.query(query, before or _LAST):
            yield from map(_stored, found)
            before = found[-1][0]

    def rows(self, segment: Segment, from_index: int) -> Iterator[Row]:
        limit = 1  # Often the first row is all that is wanted.
        while found := self._database.query(
            _ROWS, segment.run_id, segment.number, from_index, limit
        ):
            yield from (Row(*cells) for cells in found)
            from_index, limit = found[-1][1], _ROWS_AT_ONCE

    def find_runs(self, prefix: str, limit: int) -> list[str]:
        if not prefix and limit == 1:
            found = self._database.query(
                "SELECT run_id FROM wakelog_segments ORDER BY position DESC LIMIT 1"
            )
        else:
            query = """SELECT run_id FROM wakelog_segments
                WHERE run_id >= %s AND run_id < %s || chr(1114111)
                GROUP BY run_id ORDER BY max(position) DESC LIMIT %s"""
            found = self._database.query(query, prefix, prefix, limit)
        return [run_id for (run_id,) in found]

    def entries(self, prefix: str) -> Iterator[tuple[str, bytes]]:
        start, limit = prefix, 2  # Often the first is all that is wanted.
        while found := self._database.query(_ENTRIES, start, prefix, limit):
            yield from found
            if len(found) < limit:
                return
            start, limit = found[-1][0] + "\1", _AT_ONCE

    def stored_bytes(self, run_id: str | None = None) -> int:
        if run_id is None:
            return int(self._database.query("SELECT sum(stored_bytes) FROM wakelog_usage")[0][0])
        query = "SELECT sum(length(body)) FROM wakelog_rows WHERE run_id = %s"
        return int(self._database.query(query, run_id)[0][0] or 0)

    def remove(self, runs: Iterable[Sequence[StoredSegment]]) -> list[str]:
        removed = (run for run in runs if self._database.attempt(functools.partial(_remove, run)))
        return [run[0].segment.run_id for run in removed]

    def identity(self) -> str:
        return f"lease-{self._own_lease().id}"

    def is_alive(self, identity: str) -> bool:
        kind, _, number = identity.partition("-")
        query = "SELECT wakelog_is_alive(%s::bigint)"
        return kind == "lease" and bool(self._database.query(query, int(number))[0][0])

    def close(self) -> None:
        with self._leasing:
            lease, self._lease = self._lease, None
        if lease is not None:
            lease.over.set()
            with suppress(StorageError):  # Then it runs out by itself.
                self._database.query(
                    "DELETE FROM wakelog_leases WHERE id = %s RETURNING id", lease.id
                )
        self._database.close()

    def _own_lease(self) -> Lease:
        with self._leasing:
            if self._lease is None or self._lease.over.is_set():
                self._lease = Lease(self._new_database(), self._lease_seconds)
            return self._lease

    @contextmanager
    def paused_for_fork(self) -> Iterator[None]:
        parent = os.getpid()
        yield
        if os.getpid() != parent:
            _forgotten.append((self._database, self._lease))
            self._reset()


def _record(batch: Batch, bodies: bytearray) -> dict[str, Any]:
    """Its body is added to `bodies`, which spares the server reading it as JSON."""
    segment, row = batch.segment, batch.row
    record = {
        "run_id": segment.run_id,
        "number": segment.number,
        "segment_id": segment.segment_id,
        "imported": segment.imported,
        "state": batch.state,
        "ended_at": batch.ended_at,
        "first_index": row.first_index,
        "end_index": row.end_index,
        "digest": row.digest,
        "body_at": len(bodies) + 1,
        "body_size": len(row.body),
    }
    bodies += row.body
    return (
        record | {"header": segment.header, "started_at": segment.started_at}
        if batch.opens_segment
        else record
    )


def _stored(cells: Any) -> StoredSegment:
    return StoredSegment(Segment(*cells[4:]), *cells[:4])


def _remove(segments: Sequence[StoredSegment], cursor: psycopg.Cursor[Any]) -> bool:
    """No segment can open meanwhile, since this holds the lock that `wakelog_horizon` takes."""
    run_id = segments[0].segment.run_id
    with cursor.connection.transaction():
        cursor.execute("SELECT wakelog_horizon()")
        found = cursor.execute(f"{_SEGMENTS} WHERE run_id = %s FOR UPDATE", [run_id]).fetchall()
        if is_same := set(map(_stored, found)) == set(segments):
            cursor.execute(_REMOVE, {"run": run_id})
    return is_same or not found
