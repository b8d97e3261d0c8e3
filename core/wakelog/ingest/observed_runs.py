"""What the next spans of a trace need to know of those that its run already holds."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

from wakelog.base.errors import Conflict
from wakelog.format import jsontext, kinds, trace
from wakelog.format.fields import object_at
from wakelog.format.jsontext import JsonObject
from wakelog.ingest.capture import Capture
from wakelog.ingest.spans import ObservedSpan
from wakelog.journal.reader import StoredDocument, in_sequence
from wakelog.journal.store import Store
from wakelog.views.layered_calls import ObservedCall, Repeats, as_it_came, as_step
from wakelog.views.observed import ROOT_PENDING, RUN_PREFIX, calls_in, events_of, microseconds_of

# A span's claim to stand for its trace is strongest if it has no parent.
_NO_PARENT, _PARENT_ELSEWHERE, _PARENT_MISSING, _PARENT_AWAITED = range(4)
_PENDING = {"status": "stopped", "reason": ROOT_PENDING}


class _Root(NamedTuple):
    """The span that gives a run its name and its ending. The least one wins."""

    rank: int
    order: int
    span_id: str
    parent_id: str


class ObservedRun:
    def __init__(self, run_id: str) -> None:
        self.id = run_id
        self.segment_count = self.end_index = 0
        self.capture: Capture | None = None
        self._repeats = Repeats()
        self._root: _Root | None = None
        self._had_root = False
        self._identity: JsonObject = {}
        self._start: JsonObject = {}
        self._ending: JsonObject = {}
        self._times_us: tuple[int, ...] = ()

    @classmethod
    def read(cls, store: Store, run_id: str) -> Self:
        run = cls(run_id)
        for stored in in_sequence(store.segments(run_id)):
            document = StoredDocument(store, stored)
            run._recall(document.header, list(document.events()))
        return run

    def _recall(self, header: JsonObject, events: list[JsonObject]) -> None:
        self._start, self._ending = (
            object_at(events[0], "payload"),
            object_at(events[-1], "payload"),
        )
        if events[-1]["kind"] != kinds.RUN_COMPLETED:
            self._ending = _PENDING
        if not self._start.get("observed"):
            raise Conflict(f"the journal has a run {self.id} that was not made from spans")
        calls = list(calls_in(header, events))
        self._repeats.add(map(as_it_came, calls))
        self._repeats.note_stored(calls)
        self._identity = header["run"]
        self._root = _Root(*self._start.get("source_root", (_PARENT_MISSING, 0, "", "")))
        self._had_root = self._ending != _PENDING
        self._times_us = microseconds_of(events[0]), microseconds_of(events[-1])
        self.segment_count, self.end_index = (
            self.segment_count + 1,
            events[-1]["sequence_index"] + 1,
        )

    @property
    def span_count(self) -> int:
        return len(self._repeats.parents)

    def has(self, span_id: str) -> bool:
        return span_id in self._repeats.parents

    @property
    def tenant_digest(self) -> str | None:
        return object_at(self._start, "label_digests").get("tenant")

    def meet(
        self,
        spans: Sequence[ObservedSpan],
        calls: Sequence[ObservedCall],
        scrub: Callable[[str], str],
        *,
        is_live: bool,
    ) -> dict[str, str]:
        """Learn of new spans and their calls. Return the labels that they add or change.

        The root's labels win, and then those of the earliest span.
        """
        self._repeats.add(calls)
        times = [*self._times_us, *(at for call in calls for at in (call.start_us, call.end_us))]
        self._times_us = min(times), max(times)
        ranked = sorted((self._as_root(span, is_live=is_live), span) for span in spans)
        tops = (pair for pair in ranked if not self.has(pair[1].parent_id))
        root, span = next(tops, ranked[0])
        labels = {name: text for _, each in reversed(ranked) for name, text in each.labels.items()}
        labels = {k: v for k, v in labels.items() if k not in self._start.get("label_digests", ())}
        old = self._root
        if old is None or (
            not self.has(root.parent_id) and (root < old or self.has(old.parent_id))
        ):
            self._take_root(root, span, scrub)
            labels |= span.labels
        return labels

    def label(self, data: JsonObject, digests: dict[str, str]) -> None:
        """Add scrubbed labels, or the note of a policy that failed on them, and their digests."""
        labels = object_at(self._start, "labels") | object_at(data, "labels")
        digests = object_at(self._start, "label_digests") | digests
        self._start |= data | {"labels": labels, "label_digests": digests}

    def next_segment(
        self, calls: Sequence[ObservedCall], segment_id: str
    ) -> tuple[JsonObject, list[JsonObject]]:
        """Return the identity and the events of the segment for the calls that were just met."""
        repeats = self._repeats
        calls = [
            as_step(call) if repeats.has_inner(call) or repeats.has_stored_outer(call) else call
            for call in calls
        ]
        repeats.note_stored(calls)
        identity = self._identity | ({"segment_id": segment_id} if self.segment_count else {})
        has_root = self._ending != _PENDING
        start = {key: value for key, value in self._start.items() if key != "partial"}
        if self._had_root or not has_root:  # Only one segment stands for the run in a span tree.
            start["partial"] = True
        times = self._times_us[0], self._times_us[1]
        events = events_of(identity, self.end_index, calls, (start, self._ending), times)
        self._had_root = has_root
        self.segment_count, self.end_index = self.segment_count + 1, self.end_index + len(events)
        return identity, events

    @staticmethod
    def _as_root(span: ObservedSpan, *, is_live: bool) -> _Root:
        order = span.start // 1000
        if span.stands_for_run:  # The latest segment of a resumed run says how the run ended.
            rank, order = _PARENT_ELSEWHERE, -order
        elif not span.parent_id:
            rank = _NO_PARENT
        elif span.parent_is_remote:
            rank = _PARENT_ELSEWHERE
        else:
            rank = _PARENT_AWAITED if is_live or span.parent_is_remote is False else _PARENT_MISSING
        return _Root(rank, order, span.span_id, span.parent_id)

    def _take_root(self, root: _Root, span: ObservedSpan, scrub: Callable[[str], str]) -> None:
        entry_ref = scrub(span.step_ref)
        self._identity = {
            "run_id": self.id,
            "air_schema_version": trace.AIR_SCHEMA_VERSION,
            "air_digest": jsontext.digest(span.trace_id.encode()),  # There is no program.
            "module_ref": scrub(f"module:{span.service}"),
            "entry_ref": entry_ref,
        }
        self._start = self._start | {
            "entry_ref": entry_ref,
            "observed": True,
            "otel": {"resource": {"service.name": scrub(span.service)}},
            "source_trace_id": self.id.removeprefix(RUN_PREFIX),
            "source_root": list(root),
        }
        self._start.pop("source_span_id", None)
        if span.stands_for_run:
            self._start["source_span_id"] = span.span_id
        self._root = root
        if root.rank == _PARENT_AWAITED and self._ending in ({}, _PENDING):
            self._ending = _PENDING
        else:
            self._ending = _ending_of(span, scrub)


def _ending_of(span: ObservedSpan, scrub: Callable[[str], str]) -> JsonObject:
    status = span.own.get("status") if span.stands_for_run else None
    if span.error:
        return {
            "status": "cancelled" if status == "cancelled" else "failure",
            "reason": scrub(span.error),
        }
    if status == "stopped":
        return {"status": "stopped", "reason": "explicit_stop"}
    return {"status": "success", "reason": "completed"}
