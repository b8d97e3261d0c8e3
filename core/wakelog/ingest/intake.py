"""Takes in spans, in any order and as often as they come: one trace is one run, each span once."""

import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import msgspec

from wakelog.base.errors import Conflict, StorageError
from wakelog.base.suspension import recording_suspended
from wakelog.format import jsontext, trace
from wakelog.format.values import Pseudonyms
from wakelog.ingest.capture import Capture, scrubbed
from wakelog.ingest.observed_runs import ObservedRun
from wakelog.ingest.spans import ObservedSpan
from wakelog.ingest.traces import Imported
from wakelog.journal import rows, tombstones
from wakelog.journal.keys import Keys
from wakelog.journal.store import Batch, Claim, Segment
from wakelog.runtime.recorder import Recorder
from wakelog.views.layered_calls import ObservedCall
from wakelog.views.observed import RUN_PREFIX

_SPANS_PER_COMMIT = 10_000
_CAPTURED_CHARACTERS_PER_COMMIT = 32 * 1024 * 1024
_SPANS_REMEMBERED = 200_000
_SPANS_THAT_A_RUN_WEIGHS = 200
_EVENTS_PER_ROW = 512
_ATTEMPTS = 20


class Sender(NamedTuple):
    """Whoever sends spans to a receiver. `reject` is told how many are not stored, and why."""

    reject: Callable[[int, str], None]
    tenant: str | None = None  # The sender may write only this tenant's runs.


class _Arrival(msgspec.Struct):
    """What a trace's new spans add to its run."""

    result: Imported
    run: ObservedRun
    pseudonyms: Pseudonyms
    spans: list[ObservedSpan]
    calls: list[ObservedCall] = []
    batches: list[Batch] = []
    texts: list[bytes] = []
    claims: list[Claim] = []


class SpanIntake:
    """Records spans as observed runs. Threads and processes may do so side by side.

    With `live`, a parent that is missing is taken to be still at work, unless its span says that
    the parent is in another process. Otherwise it is awaited only if the span says the opposite.
    """

    def __init__(self, recorder: Recorder, *, live: bool = False) -> None:
        self._recorder, self._is_live = recorder, live
        self._lock = threading.Lock()
        self._recent: dict[str, ObservedRun] = {}  # The run that was used last is last.
        self._recent_weight = 0

    def add(
        self, spans: Iterable[ObservedSpan], sender: Sender | None = None
    ) -> Iterator[Imported]:
        """Yield what became of each trace's spans, once they are synced.

        Many spans take several commits, so one run may come up more than once.
        """
        traces, count, size = defaultdict[str, list[ObservedSpan]](list), 0, 0
        for span in spans:
            if span.is_placeholder or self._is_an_echo(span):
                continue
            if sender and sender.tenant is not None:
                span.labels = {"tenant": sender.tenant} | span.labels
                if span.labels["tenant"] != sender.tenant:
                    sender.reject(1, "a span names another tenant than the token's")
                    continue
            traces[RUN_PREFIX + span.trace_id].append(span)
            count += 1
            size += sum(map(len, map(str, (span.attributes or {}).values())))
            if count >= _SPANS_PER_COMMIT or size >= _CAPTURED_CHARACTERS_PER_COMMIT:
                yield from self._commit(traces, sender)
                traces, count, size = defaultdict(list), 0, 0
        if traces:
            yield from self._commit(traces, sender)

    def _is_an_echo(self, span: ObservedSpan) -> bool:
        """A journal that ships to its own receiver would otherwise copy its runs for ever."""
        run_id = str(span.own.get("run_id"))
        is_observed = run_id.startswith(RUN_PREFIX) and run_id.isprintable()
        return is_observed and any(self._recorder.store.segments(run_id))

    def _commit(
        self, traces: dict[str, list[ObservedSpan]], sender: Sender | None
    ) -> list[Imported]:
        """Append to each run. Where another process was quicker, read the run again and retry."""
        recorder, results = self._recorder, list[Imported]()
        with self._lock:
            keys = self._keys()
            for _ in range(_ATTEMPTS):
                arrivals = self._arrivals(traces, sender, keys)
                batches = [batch for arrival in arrivals for batch in arrival.batches]
                claims = [claim for arrival in arrivals for claim in arrival.claims]
                if batches:
                    size = sum(len(batch.row.body) for batch in batches)
                    recorder.quota.check(size + sum(len(claim.value or b"") for claim in claims))
                # This syncs even with no batch, since the first copy of a span may be unsynced.
                refused = recorder.store.append(batches, claims, sync=True).refused
                for arrival in arrivals:
                    if arrival.result.run_id not in refused:
                        results.append(self._finish(arrival))
                if not (traces := {run_id: traces[run_id] for run_id in refused}):
                    return results
        raise StorageError(f"run {min(traces)} is being written by another process", Conflict.code)

    def _arrivals(
        self, traces: dict[str, list[ObservedSpan]], sender: Sender | None, keys: Keys
    ) -> list[_Arrival]:
        """Take all traces through one stage before the next, which keeps the CPU's caches warm."""
        recorder, arrivals = self._recorder, []
        for run_id, spans in traces.items():
            # The run is remembered again only if the commit succeeds.
            run = self._forget(run_id) or ObservedRun.read(recorder.store, run_id)
            if sender and (obstacle := self._obstacle(run, sender.tenant, keys)):
                sender.reject(len(spans), obstacle)
                continue
            new = {span.span_id: span for span in reversed(spans) if not run.has(span.span_id)}
            pseudonyms = keys.pseudonyms(run_id, recorder.settings.pseudonym_key)
            result = Imported(run_id, event_count=run.end_index, complete=True)
            arrivals.append(_Arrival(result, run, pseudonyms, list(new.values())))
        growing = [each for each in arrivals if each.spans]
        for each in growing:
            each.calls = [span.as_call(recorder.scrubber.name) for span in each.spans]
        self._capture([each for each in growing if any(span.attributes for span in each.spans)])
        for each in growing:
            self._meet(each, keys)
        for each in growing:
            self._add_segment(each)
        return arrivals

    def _keys(self) -> Keys:
        store = self._recorder.store
        return Keys.of(store) or Keys(store.append((), [Keys().claim], sync=True).held[0] or b"")

    def _obstacle(self, run: ObservedRun, tenant: str | None, keys: Keys) -> str | None:
        """A span that comes late, or comes again, must not bring back an erased trace."""
        if not run.segment_count:
            is_erased = tombstones.was_erased(self._recorder.store, run.id)
            return "a span's trace has been erased" if is_erased else None
        if tenant is None:
            return None
        own = [each.search_digest("tenant", tenant) for each in (keys, *keys.moved_in)]
        return None if run.tenant_digest in own else "a span's trace is not the token's tenant's"

    def _capture(self, arrivals: list[_Arrival]) -> None:
        recorder, work = self._recorder, []
        for arrival in arrivals:
            run = arrival.run
            if run.capture and tombstones.of_run(recorder.store, run.id):
                run.capture = None  # New content must not build on content that was erased.
            run.capture = capture = run.capture or Capture(recorder, run.id, arrival.pseudonyms)
            work.append((arrival, capture, capture.sort(arrival.spans, arrival.calls)))
        for arrival, capture, taken in work:
            arrival.claims = capture.add_content(taken)
        for arrival, capture, taken in work:
            arrival.result.scrubbed_count = capture.add_data(taken)

    def _meet(self, arrival: _Arrival, keys: Keys) -> None:
        run, scrub = arrival.run, self._recorder.scrubber.name
        if labels := run.meet(arrival.spans, arrival.calls, scrub, is_live=self._is_live):
            (data,) = scrubbed(self._recorder, [{"labels": labels}], arrival.pseudonyms)
            run.label(data, {name: keys.search_digest(name, labels[name]) for name in labels})

    def _add_segment(self, arrival: _Arrival) -> None:
        run, segment_id = arrival.run, str(uuid.uuid4())
        number, index = run.segment_count, run.end_index
        identity, events = run.next_segment(arrival.calls, segment_id)
        arrival.result.outcome = "extended" if number else "imported"
        arrival.result.event_count = run.end_index
        header, started_at = jsontext.encode(trace.header_of(identity)), events[0]["observed_at"]
        segment = Segment(run.id, number, segment_id, header, index, started_at, imported=True)
        head = rows.chain_start(segment)
        for offset in range(0, len(events), _EVENTS_PER_ROW):
            group = events[offset : offset + _EVENTS_PER_ROW]
            arrival.texts.append(text := jsontext.encode_lines(group))
            arrival.batches.append(rows.batch_of(segment, text, index + offset, len(group), head))
            head = arrival.batches[-1].row.digest

    def _finish(self, arrival: _Arrival) -> Imported:
        with self._recorder.writer.turn, recording_suspended():
            for text in arrival.texts:
                self._recorder.observers.observe(text)
        self._recent[arrival.run.id] = arrival.run
        self._recent_weight += _weight(arrival.run)
        while len(self._recent) > 1 and self._recent_weight > _SPANS_REMEMBERED:
            self._forget(next(iter(self._recent)))
        return arrival.result

    def _forget(self, run_id: str) -> ObservedRun | None:
        if run := self._recent.pop(run_id, None):
            self._recent_weight -= _weight(run)
        return run


def _weight(run: ObservedRun) -> int:
    return run.span_count + _SPANS_THAT_A_RUN_WEIGHS
