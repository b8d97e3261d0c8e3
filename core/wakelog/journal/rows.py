"""Rows: compressed event text, under a SHA-256 chain that starts at the header."""

import functools
import hashlib
import re

from wakelog.base.errors import StorageError
from wakelog.format import jsontext
from wakelog.format.jsontext import JsonObject
from wakelog.format.trace import state_after
from wakelog.journal.compression import SHORT_BYTES, WITH_DICTIONARY, compressed, decompressed
from wakelog.journal.store import Batch, Row, Segment

# Each event names its run and the run's entry several times, and no dictionary can know either.
# So in a short row, a byte that JSON text never holds stands for each of them.
_RUN, _ENTRY = b"\x01", b"\x02"
_NAMES = (
    (_RUN, re.compile(rb'"run_id":"([^"]+)"')),
    (_ENTRY, re.compile(rb'"entry_ref":"([^"]+)"')),
)


def chain_start(segment: Segment) -> bytes:
    """Return the digest that the first row of a segment builds on."""
    facts = [segment.run_id, segment.number, segment.segment_id, segment.start_index]
    text = jsontext.encode([*facts, segment.started_at, segment.imported])
    return hashlib.sha256(text + segment.header).digest()


def row_of(segment: Segment, text: bytes, first_index: int, count: int, previous: bytes) -> Row:
    """Return the row for `count` events, given as JSON Lines, chained to the digest `previous`."""
    if len(text) < SHORT_BYTES:
        run, entry = _names_in(segment.header)
        text = text.replace(run, _RUN).replace(entry, _ENTRY)
        previous += run + _RUN + entry + _ENTRY  # The digest covers what the row leaves out.
    body, end_index = compressed(text), first_index + count
    return Row(first_index, end_index, body, _link(previous, first_index, end_index, body))


def batch_of(segment: Segment, text: bytes, first_index: int, count: int, previous: bytes) -> Batch:
    """Return a batch of `count` events, given as JSON Lines. The last event decides the state."""
    row, last = row_of(segment, text, first_index, count, previous), last_event(text)
    if state := state_after(last["kind"], last.get("payload", {})):
        return Batch(segment, row, state, last.get("observed_at"))
    return Batch(segment, row, "interrupted" if segment.imported else "recording")


def unpack(segment: Segment, row: Row, previous: bytes) -> bytes:
    """Return the JSON Lines of a row, after checking the row against its digest."""
    if is_short := row.body.startswith(WITH_DICTIONARY):
        run, entry = _names_in(segment.header)
        previous += run + _RUN + entry + _ENTRY
    if row.digest != _link(previous, row.first_index, row.end_index, row.body):
        raise corrupt(segment, row.first_index, "the events do not match their digest")
    try:
        text = decompressed(row.body)
    except ValueError as error:
        raise corrupt(segment, row.first_index, str(error)) from None
    return text.replace(_ENTRY, entry).replace(_RUN, run) if is_short else text


def last_event(text: bytes) -> JsonObject:
    event: JsonObject = jsontext.decode(text[text.rfind(b"\n", 0, -1) + 1 :])
    return event


def corrupt(segment: Segment, index: int, problem: str) -> StorageError:
    place = f"run {segment.run_id}, segment {segment.number}, index {index}"
    return StorageError(f"{place}: {problem}", "TraceStorageCorrupt")


@functools.lru_cache(maxsize=1024)
def _names_in(header: bytes) -> tuple[bytes, ...]:
    """Return the run's id and its entry, as JSON spells them. A missing one stands for itself."""
    return tuple(found[1] if (found := name.search(header)) else mark for mark, name in _NAMES)


def _link(previous: bytes, first_index: int, end_index: int, body: bytes) -> bytes:
    return hashlib.sha256(b"%b%d:%d:%b" % (previous, first_index, end_index, body)).digest()
