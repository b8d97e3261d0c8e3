"""Imports a Touba trace: it keeps its ids and numbers, and passes the rest of the chain."""

import itertools
import os
import pickle
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Literal

from wakelog.base.errors import Conflict, InvalidTrace
from wakelog.base.suspension import recording_suspended
from wakelog.format import jsontext, kinds
from wakelog.format.documents import Progress
from wakelog.format.groups import EventGroup
from wakelog.format.jsontext import JsonObject
from wakelog.format.trace import MAX_EVENT_BYTES
from wakelog.format.trace_files import TraceFile, open_trace_file
from wakelog.journal import rows
from wakelog.journal.keys import Keys
from wakelog.journal.reader import StoredDocument
from wakelog.journal.store import Batch, Segment, StoredSegment
from wakelog.redaction.sieve import Sieve, unmasked
from wakelog.runtime.recorder import Recorder
lazy from wakelog.ingest.intake import SpanIntake
lazy from wakelog.ingest.spans import ObservedSpan
lazy from wakelog.views.observed import RUN_PREFIX

_SPOOL_IN_MEMORY_BYTES = 8 * 1024 * 1024


@dataclass
class Imported:
    run_id: str
    outcome: Literal["imported", "extended", "unchanged"] = "unchanged"
    event_count: int = 0
    scrubbed_count: int = 0  # How many of the new events a policy changed.
    header_scrubbed: bool = False
    complete: bool = False  # Whether the file has its terminal event.


def import_trace(recorder: Recorder, path: str | os.PathLike[str], progress: Progress) -> Imported:
    with open_trace_file(path, progress) as file:
        return _import(recorder, file, os.fspath(path))


def import_spans(recorder: Recorder, spans: Sequence[ObservedSpan]) -> Imported:
    """Add the spans of one trace to its run."""
    results = list(SpanIntake(recorder).add(spans))
    return results[-1] if results else Imported(RUN_PREFIX + spans[0].trace_id)


def _import(recorder: Recorder, source: TraceFile, name: str) -> Imported:
    """Batches wait in a spool, so that the journal is locked only for a quick, final copy."""
    with tempfile.SpooledTemporaryFile(_SPOOL_IN_MEMORY_BYTES) as spool:
        job = _Import(recorder, source, name)
        count = size = 0
        for batch in job.new_batches():
            pickle.dump(batch, spool)
            count, size = count + 1, size + len(batch.row.body)
        if count:
            recorder.quota.check(size)
            if recorder.store.append(_unspooled(spool, count), [job.keys.claim], sync=True).refused:
                raise job.conflict("is being written by another process")
        return job.result


def _unspooled(spool: IO[bytes], count: int) -> Iterator[Batch]:
    spool.seek(0)
    return (pickle.load(spool) for _ in range(count))


class _Import:
    def __init__(self, recorder: Recorder, file: TraceFile, name: str) -> None:
        self._store = recorder.store
        self._scrubber = recorder.scrubber
        self._observers = recorder.observers
        self._writer = recorder.writer
        self._file = file
        self._name = name
        self._sieve = Sieve(file.header["run"])
        self._header = self._scrubber.header(file.header)
        self.result = Imported(file.header["run"]["run_id"])
        self.keys = Keys.of(recorder.store) or Keys()
        self._pseudonyms = self.keys.pseudonyms(self.result.run_id, recorder.settings.pseudonym_key)
        self.result.header_scrubbed = self._header != file.header
        self._others = list(recorder.store.segments(self.result.run_id))

    def conflict(self, problem: str) -> Conflict:
        return Conflict(f"{self._name}: run {self.result.run_id} {problem}")

    def new_batches(self) -> Iterator[Batch]:
        """The batches of the events that the journal lacks. Those that it has must be equal."""
        groups = self._file.groups()
        first_group = next(groups)
        first = first_group.first
        start = first["sequence_index"]
        twin = self._take_twin(start)
        segment = twin.segment if twin else self._new_segment(first)
        known, head = self._known_texts(twin), self._head(segment, twin)
        for group in itertools.chain([first_group], groups):
            index = start + self.result.event_count
            self.result.event_count += group.count
            self.result.complete = group.last["kind"] in kinds.TERMINAL_KINDS
            with self._writer.turn, recording_suspended():
                changed = self._scrubbed(group)
                skipped = self._compare(group, changed, known)
                if skipped == group.count:
                    continue
                index += skipped
                if twin and not (segment.imported and twin.state == "interrupted"):
                    raise self.conflict(f"ends before index {index} in the journal")
                text = group.text
                if skipped or changed:
                    lines = [changed.get(n, line) for n, line in enumerate(group.lines)]
                    text = b"\n".join([*lines[skipped:], b""])
                    self.result.scrubbed_count += sum(position >= skipped for position in changed)
                _check_sizes(text, index - start)
                self._observers.observe(text)
            self.result.outcome = "extended" if twin else "imported"
            batch = rows.batch_of(segment, text, index, group.count - skipped, head)
            head = batch.row.digest
            yield batch
        if self.result.outcome != "unchanged":
            self._check_fit(start, start + self.result.event_count)

    def _take_twin(self, start_index: int) -> StoredSegment | None:
        """The stored segment that this file is a copy of, or claims to be."""
        segment_id = self._file.header["run"].get("segment_id")
        for stored in self._others:
            header = jsontext.decode(stored.segment.header)
            if _shared_part(header) != _shared_part(self._header):
                raise self.conflict("is already in the journal, with another header")
            if header["run"].get("segment_id") == segment_id:
                if stored.segment.start_index == start_index:
                    self._others.remove(stored)
                    return stored
                if segment_id is not None:
                    raise self.conflict("already has this segment, from another index")
        return None

    def _new_segment(self, first: JsonObject) -> Segment:
        header = jsontext.encode(self._header)
        if len(header) > MAX_EVENT_BYTES:
            raise InvalidTrace.at("$.run", "TraceLimitExceeded", "is larger than 1 MiB")
        segment_id = self._file.header["run"].get("segment_id") or str(uuid.uuid4())
        place = (self.result.run_id, len(self._others), segment_id)
        return Segment(*place, header, first["sequence_index"], first.get("observed_at"), True)

    def _scrubbed(self, group: EventGroup) -> dict[int, bytes]:
        """Return the new text of each event that a policy changes, by its position."""
        positions: Sequence[int] = range(group.count)
        if len(self._scrubber.policies) == 1:  # An added policy may change any name.
            positions = self._sieve.suspects(group, self._scrubber.hints())
        events = group.at(positions)
        masked = list(map(self._sieve.masked, positions, events, strict=True))
        scrubbed = self._scrubber.imported(masked, self._pseudonyms) if events else events
        changed = {
            position: jsontext.encode(unmasked(new, event, old))
            for position, event, old, new in zip(positions, events, masked, scrubbed, strict=True)
            if _differ(old, new)
        }
        self._sieve.clear(group, (each for each in positions if each not in changed))
        return changed

    def _known_texts(self, twin: StoredSegment | None) -> Iterator[bytes]:
        chunks = StoredDocument(self._store, twin).chunks() if twin else ()
        return itertools.chain.from_iterable(map(bytes.splitlines, chunks))

    def _head(self, segment: Segment, twin: StoredSegment | None) -> bytes:
        last = twin and next(self._store.rows(segment, twin.end_index - 1), None)
        return last.digest if last else rows.chain_start(segment)

    def _compare(self, group: EventGroup, changed: dict[int, bytes], known: Iterator[bytes]) -> int:
        """How many of the events are in the journal already."""
        stored = list(itertools.islice(known, group.count))
        for position, line in enumerate(stored):
            forms = (group.lines[position], changed.get(position, group.lines[position]))
            if line not in forms:
                events = [jsontext.decode(each) for each in forms]
                if all(_differ(each, jsontext.decode(line)) for each in events):
                    index = events[0]["sequence_index"]
                    raise self.conflict(f"already has a different event at index {index}")
        return len(stored)

    def _check_fit(self, start: int, end: int) -> None:
        """Segments may overlap only where the earlier one crashed, as Touba's do."""
        for other in self._others:
            other_start = other.segment.start_index
            if start < other.end_index and other_start < end:
                crashed = (
                    other.state == "interrupted"
                    if other_start < start
                    else not self.result.complete
                )
                if other_start == start or not crashed:
                    raise self.conflict(f"already has index {max(start, other_start)}")


def _shared_part(header: JsonObject) -> JsonObject:
    """What all segments of a run have in common."""
    if header["run"]["run_id"].startswith(RUN_PREFIX):  # Its name comes with its root span.
        return {"air_digest": header["run"]["air_digest"]}
    return {**header["run"], "segment_id": None, "pure_function_detail": None}


def _differ(one: JsonObject, other: JsonObject) -> bool:
    """As JSON: the order of keys does not count, and `true` is not 1."""
    if one is other or jsontext.encode(one) == jsontext.encode(other):
        return False
    return jsontext.canonical(one) != jsontext.canonical(other)


def _check_sizes(text: bytes, position: int) -> None:
    for offset, line in enumerate(text.splitlines() if len(text) > MAX_EVENT_BYTES else ()):
        if len(line) > MAX_EVENT_BYTES:
            path = f"$.events[{position + offset}]"
            raise InvalidTrace.at(path, "TraceLimitExceeded", "is larger than 1 MiB")
