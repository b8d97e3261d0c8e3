"""One run as the viewer shows it: its outline, and what its journal has since learnt of it."""

from collections.abc import Iterator

from wakelog.config import settings
from wakelog.format.documents import Document, Trace
from wakelog.format.jsontext import JsonObject, decode
from wakelog.format.trace import FINAL_STATES, State, short_name, state_after
from wakelog.journal import approvals, effects, entries, killswitch
from wakelog.journal.reader import StoredDocument
from wakelog.journal.store import Store
from wakelog.views.names import whole_name
from wakelog.views.outline import Outline
from wakelog.views.prices import Prices


class RunView:
    """Reads a run a part at a time. Given the same run again later, it reads only what is new."""

    def __init__(self, prices: Prices | None = None) -> None:
        self._outline = Outline(settings.resolve({}).prices if prices is None else prices)
        self._segment, self._next_index = -1, 0
        self._ending: State | None = None

    @property
    def event_count(self) -> int:
        return self._outline.event_count

    def read(self, trace: Trace) -> Iterator[list[bytes]]:
        """Yield the lines of the events that are new, a chunk at a time, once each is taken in."""
        for number, document in enumerate(trace.segments):
            if number < self._segment:
                continue
            if number > self._segment:
                self._outline.begin(document.header)
                self._segment, self._next_index, self._ending = number, 0, None
            for chunk in self._unread(document):
                lines = chunk.splitlines()
                last = decode(lines[-1])
                if (new := last["sequence_index"] + 1 - self._next_index) > 0:
                    self._outline.add(lines[-new:])
                    self._next_index = last["sequence_index"] + 1
                    self._ending = state_after(last["kind"], last.get("payload", {}))
                    yield lines[-new:]
        if not trace.segments[-1].live:
            self._outline.lose_open_calls()

    def _unread(self, document: Document) -> Iterator[bytes]:
        if not (self._next_index and isinstance(document, StoredDocument)):
            yield from document.chunks()
        elif self._next_index < document.stored.end_index:
            yield from (text for _, text in document.rows(self._next_index))

    def take_rows(self) -> list[JsonObject]:
        return self._outline.take_rows()

    def summary(self, trace: Trace, store: Store | None) -> JsonObject:
        """Return what holds of the run as far as it has been read."""
        outline, last = self._outline, trace.segments[-1]
        state = self._ending or ("recording" if last.live else "interrupted")
        switch = store and entries.fetch(store, entries.KILL_SWITCH)
        scope = switch and killswitch.scope_for([trace.run_id], switch)
        asked = approvals.of_run(store, trace.run_id) if store else {}
        return {
            "run_id": trace.run_id,
            "name": short_name(trace.segments[0].header["run"]["entry_ref"] or "admission refused"),
            "state": last.stored.state if isinstance(last, StoredDocument) else state,
            "labels": outline.labels,
            "event_count": outline.event_count,
            "last_at": outline.last_at,
            "axis_end": outline.axis_end,
            "waited_ms": outline.waited_ms,
            "totals": outline.figures(),
            "whole_names": {ref: whole_name(ref) for ref in sorted(outline.names.shared)},
            "attempts": list(self._attempts(store)),
            "approvals": {
                ref: {"outcome": each.outcome, "by": each.decided_by, "at": each.decided_at or None}
                for ref, each in asked.items()
            },
            "is_killed": scope == "runtime" or (bool(scope) and state not in FINAL_STATES),
        }

    def _attempts(self, store: Store | None) -> Iterator[JsonObject]:
        """Yield each guarded attempt that left its outcome unknown, with its effect's state now.

        An effect that another attempt has just taken up is in doubt until that one has found out.
        """
        for index, (effect_id, state) in self._outline.settled.items():
            yield {"index": index, "effect_id": effect_id, "state": state, "by_operator": False}
        for effect_id, indexes in self._outline.unsettled.items():
            text = store and entries.fetch(store, entries.EFFECT + effect_id)
            known = effects.decode(text) if text else None
            facts = {"effect_id": effect_id, "state": "unknown", "by_operator": False}
            if known and known.state in ("applied", "not_applied"):
                facts |= {"state": known.state, "by_operator": known.by_operator}
            yield from ({"index": index} | facts for index in indexes)
