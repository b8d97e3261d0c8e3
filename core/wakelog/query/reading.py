"""Reads the events that the index lacks of one run, and turns them into its rows."""

import copy
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import msgspec

from wakelog.base.errors import StorageError
from wakelog.format import jsontext, kinds
from wakelog.format.documents import Trace
from wakelog.format.jsontext import JsonObject
from wakelog.journal.reader import StoredDocument, record_of
from wakelog.journal.store import Store, StoredSegment
from wakelog.query.observed import is_in_parts, joined_fold
from wakelog.query.rollups import decode_totals
from wakelog.query.tables import RunRow, Tables
from wakelog.views import call_rows, labels
from wakelog.views.call_row import CallRow, stored_text
from wakelog.views.call_rows import RowFold, RowState, microseconds
from wakelog.views.labels import LABELS, WHOLE_RUN, IsHidden, Scope, storable, term
from wakelog.views.prices import Prices

_FOREVER = 2**62
_GRACE_SECONDS = 60  # A last commit of a process that counts as dead may still be on its way.
_DAY_SECONDS = 86_400
_PAUSES = (kinds.HUMAN_APPROVAL_PAUSED, kinds.USER_INTERACTION_PAUSED)
_ENDS_OF_PAUSES = (
    kinds.HUMAN_APPROVAL_DECIDED,
    kinds.HUMAN_APPROVAL_RESUMED,
    kinds.HUMAN_APPROVAL_REJECTED,
    kinds.HUMAN_APPROVAL_EXPIRED,
    kinds.HUMAN_APPROVAL_CANCELLED,
    kinds.USER_INTERACTION_ANSWERED,
)


class Wait(msgspec.Struct, array_like=True):
    """A pause that no later event has ended."""

    since: str | None
    request: int  # The position of the event that asked, or else of the pause.


@dataclass(frozen=True)
class Sources:
    """What the reading of any run needs."""

    store: Store
    tables: Tables
    prices: Prices
    is_hidden: IsHidden
    commit: Callable[[], None]


def is_latest(run: RunRow, stored: StoredSegment) -> bool:
    """Return whether this is the segment that was last read of the run, and has not shrunk."""
    segment = stored.segment
    if (stored.position, segment.run_id, segment.segment_id) != (
        run.latest,
        run.run_id,
        run.latest_id,
    ):
        return False
    return segment.imported or stored.end_index >= run.end_index


def is_read(run: RunRow, segments: Sequence[StoredSegment]) -> bool:
    """Return whether the row says all that the run's segments now do."""
    if not any(is_latest(run, each) for each in segments):
        return False
    events = sum(each.end_index - each.segment.start_index for each in segments)
    is_due = run.watched_until is not None and run.watched_until < time.time()
    now = (events, len(segments), segments[-1].state)
    return now == (run.event_count, run.segment_count, run.state) and not is_due


def can_go_on(run: RunRow, segments: Sequence[StoredSegment]) -> bool:
    """Return whether all that is new of a run follows what has been read of it."""
    if run.problem or not any(is_latest(run, each) for each in segments):
        return False
    if is_in_parts(run.run_id, len(segments)):
        return False
    known = [each for each in segments if each.segment.start_index < run.end_index]
    events = sum(min(each.end_index, run.end_index) - each.segment.start_index for each in known)
    if not known or (events, len(known)) != (run.event_count, run.segment_count):
        return False
    return run.reading is not None or known[-1].end_index == run.end_index


class RunReader:
    def __init__(self, sources: Sources, segments: Sequence[StoredSegment], run: RunRow | None):
        """`run` is the row to go on from. The segments are in the order of their events."""
        self._sources, self._tables, self._segments = sources, sources.tables, segments
        if run is None:
            first = min(segments, key=lambda each: each.position)
            run = RunRow(first.position, first.segment.run_id, "recording", "")
        else:
            self._tables.reopen(run)
        starts = [each.segment.started_at for each in segments if each.segment.started_at]
        run.started_at = min(starts, default=None)
        run.started_us = microseconds(run.started_at) if run.started_at else None
        self._run = run
        self._totals = decode_totals(run.totals)
        self._labels: dict[str, list[str]] = msgspec.json.decode(run.labels)
        self._waits = msgspec.json.decode(run.waits, type=dict[str, Wait]) if run.waits else {}
        self._requests: dict[str | None, int] = {}
        self._fold: RowFold | None = None

    def read(self) -> RunRow:
        """A run that is damaged keeps the rows of what could be read, and says so."""
        run, done = self._run, self._run.segment_count
        try:
            run.name = run.name or storable(record_of(self._segments).name)
            if run.reading is not None:
                self._read_segment(self._segments[done - 1], run.reading)
            for stored in () if self._read_joined() else self._segments[done:]:
                self._read_segment(stored, None)
        except StorageError as error:
            if error.code != "TraceStorageCorrupt":
                raise
            run.name, run.problem = run.name or "unreadable", storable(str(error))
        self._finish()
        return run

    def _read_joined(self) -> bool:
        """Read an observed run that arrived in parts. Return False for any other run."""
        run, segments = self._run, self._segments
        if not is_in_parts(run.run_id, len(segments)):
            return False
        trace = Trace([StoredDocument(self._sources.store, each) for each in segments])
        if (fold := joined_fold(trace, self._sources.prices, run.id)) is None:
            return False
        run.segment_count, run.end_index = len(segments), segments[-1].end_index
        run.event_count = sum(each.end_index - each.segment.start_index for each in segments)
        run.last_us = microseconds(ended_at) if (ended_at := segments[-1].ended_at) else None
        self._take_from(fold)
        return True

    def _read_segment(self, stored: StoredSegment, state: bytes | None) -> None:
        run, segment = self._run, stored.segment
        document = StoredDocument(self._sources.store, stored)
        if state is None:
            self._write_open_calls()
            self._waits.clear()  # A resumed program pauses again if it must.
            run.segment_count, run.end_index = run.segment_count + 1, segment.start_index
            run.error = None
        self._fold = fold = RowFold(
            document.header,
            self._sources.prices,
            labels.looks_hidden if segment.imported else self._sources.is_hidden,
            (run.id, segment.number),
            None if state is None else msgspec.convert(jsontext.decode(state), RowState),
            functools.partial(self._tables.scope_of_call, run.id, segment.number),
        )
        self._withdraw_open_calls()
        for events in self._unread_events(document):
            if self._tables.is_full:
                self._save(keeps_fold=True, watched_until=0)
                self._sources.commit()
                self._tables.reopen(run)
                self._withdraw_open_calls()
            fold.add(events)
            run.event_count, run.end_index = (
                run.event_count + len(events),
                run.end_index + len(events),
            )
            if at := events[-1].get("observed_at"):
                run.last_us = max(microseconds(at), run.last_us or -_FOREVER)
            self._take_from(fold)

    def _unread_events(self, document: StoredDocument) -> Iterator[list[JsonObject]]:
        is_imported = document.stored.segment.imported
        decode = call_rows.decode_imported if is_imported else call_rows.decode_recorded
        if self._run.end_index < document.stored.end_index:
            for _, text in document.rows(self._run.end_index):
                yield decode(text)

    def _take_from(self, fold: RowFold) -> None:
        for scope in fold.scopes:
            self._add_scope(scope)
        if fold.ended:
            self._add_calls(fold.ended)
        for event in fold.notes:
            self._note(event, event.get("payload", {}))
        fold.ended, fold.scopes, fold.notes = [], [], []

    def _add_calls(self, calls: list[CallRow]) -> None:
        self._totals.add_calls(calls)
        self._totals.add_durations(calls)
        self._run.compare_with(calls)
        self._tables.add_calls(self._run, calls)
        named = {(c.kind, c.name) for c in calls if c.kind == "tool" or c.kind == "model"}
        named.update([("error", call.error) for call in calls if call.error])
        self._tables.add_terms(self._run, WHOLE_RUN, [term(*each) for each in named])

    def _add_scope(self, scope: Scope) -> None:
        """A run shows its own block's label, or else the one that all its nested blocks have."""
        self._tables.add_terms(self._run, scope.position, scope.terms)
        for name in LABELS:
            if (text := getattr(scope, name)) is None:
                continue
            if len(seen := self._labels.setdefault(name, [])) < 2 and text not in seen:
                seen.append(text)
                is_own = name in self._labels.get("own", ())
                setattr(self._run, name, seen[0] if is_own or len(seen) == 1 else None)
                self._run.is_mixed |= self._totals.calls > 0
            if scope.position == WHOLE_RUN and seen == [text]:
                self._labels["own"] = sorted({name, *self._labels.get("own", ())})

    def _note(self, event: JsonObject, payload: JsonObject) -> None:
        run, kind = self._run, event["kind"]
        ref = stored_text(payload, "approval_ref") or stored_text(payload, "interaction_ref")
        if kind == kinds.HUMAN_APPROVAL_REQUESTED:
            self._requests[ref] = event["sequence_index"]
        elif kind in _PAUSES and ref:
            request = self._requests.pop(ref, event["sequence_index"])
            self._waits[ref] = Wait(event.get("observed_at"), request)
        elif kind in _ENDS_OF_PAUSES:
            self._waits.pop(ref or "", None)
        elif kind == kinds.RUN_COMPLETED and payload.get("status") == "failure":
            run.error = stored_text(payload, "reason") or "unknown"
            self._tables.add_terms(run, WHOLE_RUN, [term("error", run.error)])
        elif kind == kinds.TOOL_EXECUTION_STATUS and (effect := stored_text(payload, "effect_id")):
            self._tables.add_terms(run, event["sequence_index"], [term("effect", effect)])

    def _write_open_calls(self) -> None:
        if self._fold and (calls := self._fold.open_rows):
            self._add_calls(calls)
        self._fold = None

    def _withdraw_open_calls(self) -> None:
        if self._fold and (calls := [copy.copy(row) for row in self._fold.open_rows]):
            self._totals.add_calls(calls, -1)
            self._totals.add_durations(calls, -1)
            self._tables.withdraw_calls(self._run, calls)

    def _finish(self) -> None:
        run, last, now = self._run, self._segments[-1], int(time.time())
        watched_until: int | None = None
        if last.state == "recording" or (last.state == "interrupted" and last.segment.imported):
            watched_until = _FOREVER
        elif last.state == "interrupted":
            is_recent = run.state != last.state and (run.last_us or 0) / 1e6 > now - _DAY_SECONDS
            watched_until = now + _GRACE_SECONDS if is_recent else None
        if run.problem:
            run.segment_count = len(self._segments)
            run.event_count = sum(s.end_index - s.segment.start_index for s in self._segments)
        run.state, run.ended_at = last.state, last.ended_at
        if last.state not in ("paused", "recording", "interrupted"):
            self._waits.clear()
        self._save(keeps_fold=watched_until is not None, watched_until=watched_until)

    def _save(self, *, keeps_fold: bool, watched_until: int | None) -> None:
        run, fold = self._run, self._fold
        if fold and (calls := fold.open_rows):
            self._add_calls(calls)
        if run.started_us is not None:
            run.last_us = max(run.started_us, run.last_us or -_FOREVER)
            ended_us = microseconds(run.ended_at) if run.ended_at else None
            run.duration_ms = None if ended_us is None else max(ended_us - run.started_us, 0) / 1e3
        latest = max(self._segments, key=lambda each: each.position)
        run.latest, run.latest_id = latest.position, latest.segment.segment_id
        run.totals, run.labels = map(msgspec.json.encode, (self._totals, self._labels))
        run.waits = msgspec.json.encode(self._waits) if self._waits else None
        run.watched_until = watched_until
        is_kept = fold is not None and keeps_fold
        run.reading = jsontext.encode(msgspec.to_builtins(fold.state)) if fold and is_kept else None
        self._tables.put_run(run)
