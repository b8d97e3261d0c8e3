"""The work of one append, inside its transaction."""

import sqlite3
from collections.abc import Iterable, Sequence

from msgspec.structs import astuple

from wakelog.plugin import Batch, Claim, Receipt, Row, Segment
from wakelog_plugins.stores.sqlite import queries
from wakelog_plugins.stores.sqlite.owners import Owners

_TAIL_BYTES = 256 * 1024

# The fence: a row goes in only for its segment's owner. OR FAIL spares a statement journal.
_ADD = """
    INSERT OR FAIL INTO batches
    SELECT ?, id, ?, ?, ?, ? FROM segments WHERE id = ? AND owner IS ?"""
_HEAD = f"""
    SELECT id, {queries.END_INDEX} FROM segments
    WHERE run_id = ? AND number = ? AND segment_id = ?
        AND state = CASE WHEN imported THEN 'interrupted' ELSE 'recording' END"""
_OPEN = "INSERT INTO segments VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?)"
_END = "UPDATE segments SET state = ?, ended_at = ?, owner = NULL WHERE id = ?"
_DEPOSE = """
    UPDATE segments SET state = 'interrupted', owner = NULL
    WHERE run_id = ? AND state = 'recording'"""
_PLACE = """
    INSERT INTO places SELECT segment, end_index, id FROM batches
    WHERE id > (SELECT placed FROM totals)"""
_PLACED = f"UPDATE totals SET placed = {queries.WRITTEN}"
_ENTRY = "SELECT CAST(value AS BLOB) FROM entries WHERE name = ?"

Head = tuple[int, int]  # A segment's id, and the index at which it ends.


class Appender:
    def __init__(self, owners: Owners) -> None:
        self._owners = owners
        # Of the segments that we record, and so nobody else extends. It spares reading the tail.
        self._heads: dict[Segment, Head] = {}

    def forget(self) -> None:
        self._heads = {}

    def append(
        self, cursor: sqlite3.Cursor, batches: Iterable[Batch], claims: Sequence[Claim]
    ) -> Receipt:
        heads, self._heads = self._heads, {}  # They hold only if this commits.
        ((written, placed, removed),) = cursor.execute(queries.TOTALS).fetchall()
        refused: frozenset[str] = frozenset()
        for batch in batches:
            segment, row = batch.segment, batch.row
            if segment.run_id in refused:
                continue
            owner = None if segment.imported else self._owners.claim()
            head = heads.pop(segment, None)
            position, end_index = head or self._head(cursor, batch, owner)
            row_id = written + len(row.body)
            cells = (row_id, row.first_index, row.end_index, row.digest, row.body, position, owner)
            if end_index == row.first_index and cursor.execute(_ADD, cells).rowcount:
                written = row_id
                if batch.state == "recording":
                    heads[segment] = position, row.end_index
                else:
                    cursor.execute(_END, (batch.state, batch.ended_at, position))
                    place_tail(cursor)
                    placed = written
            elif not _holds(cursor, batch):
                refused |= {segment.run_id}
        if written - placed >= _TAIL_BYTES:
            place_tail(cursor)
        held = [_try(cursor, claim, claim.run_id not in refused) for claim in claims]
        cursor.execute("COMMIT")
        self._heads = heads
        return Receipt(refused, held, written - removed)

    def _head(self, cursor: sqlite3.Cursor, batch: Batch, owner: str | None) -> Head:
        """Opens the segment if the batch does. One that takes no more rows ends nowhere."""
        segment = batch.segment
        if batch.opens_segment and self._is_free(cursor, segment):
            if segment.number:
                place_tail(cursor)
                cursor.execute(_DEPOSE, (segment.run_id,))
            state = "interrupted" if segment.imported else "recording"
            cursor.execute(_OPEN, (*astuple(segment), state, owner))
            return cursor.lastrowid or 0, segment.start_index
        key = (segment.run_id, segment.number, segment.segment_id)
        head: Head = (cursor.execute(_HEAD, key).fetchall() or [(0, -1)])[0]
        return head

    def _is_free(self, cursor: sqlite3.Cursor, segment: Segment) -> bool:
        query = "SELECT owner FROM segments WHERE run_id = ?"
        owners = [owner for (owner,) in cursor.execute(query, (segment.run_id,))]
        return len(owners) == segment.number and not any(map(self._owners.is_alive, owners))


def place_tail(cursor: sqlite3.Cursor) -> None:
    cursor.execute(_PLACE)
    cursor.execute(_PLACED)


def _holds(cursor: sqlite3.Cursor, batch: Batch) -> bool:
    key = (batch.segment.run_id, batch.segment.number, batch.row.first_index)
    return [Row(*cells) for cells in cursor.execute(f"{queries.ROWS} LIMIT 1", key)] == [batch.row]


def _try(cursor: sqlite3.Cursor, claim: Claim, allowed: bool) -> bytes | None:
    found = cursor.execute(_ENTRY, (claim.name,)).fetchall()
    held: bytes | None = found[0][0] if found else None
    if not allowed or held != claim.expected or held == claim.value:
        return held
    if claim.value is None:
        cursor.execute("DELETE FROM entries WHERE name = ?", (claim.name,))
    else:
        cursor.execute("REPLACE INTO entries VALUES (?, ?)", (claim.name, claim.value))
    return claim.value
