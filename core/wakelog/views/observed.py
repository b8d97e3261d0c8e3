"""A run that another tracer observed: its spans as calls, and those calls as a trace's events.

Spans arrive in any order, and each arrival adds a segment that holds only the new spans. The
latest segment speaks for the run. `joined` shows the run as if all its spans had come at once.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime

import msgspec
from msgspec.structs import replace

from wakelog.format import kinds, trace
from wakelog.format.documents import LiteralDocument, Trace
from wakelog.format.jsontext import JsonObject
from wakelog.views.calls import CallFold
from wakelog.views.layered_calls import ObservedCall, Repeats, as_it_came, as_step

RUN_PREFIX = "otel-"
ROOT_PENDING = "root_span_pending"  # A segment ends for this reason until the root span has come.

# These keys of a payload follow from a call's place among the others, and are written anew.
_DERIVED = frozenset(
    {"caller_ref", "agent_ref", "offset_us", "trace_context", "source_span_id", "source_parent_id"}
    | {"call_started_event_id", "duration_us"}
)
_MODEL_START = kinds.AGENT_DECISION_PROVIDER_CALL_ATTEMPTED


def joined(run: Trace) -> Trace:
    """Return an observed run as one document, which is held in memory. Other runs are unchanged."""
    if len(run.segments) == 1 or not run.run_id.startswith(RUN_PREFIX):
        return run
    calls: list[ObservedCall] = []
    for segment in run.segments:
        events = list(segment.events())
        calls += map(as_it_came, calls_in(segment.header, events))
    start, terminal = events[0].get("payload", {}), events[-1]
    if "source_root" not in start or terminal["kind"] != kinds.RUN_COMPLETED:
        return run
    repeats = Repeats(calls)
    calls = [as_step(call) if repeats.has_inner(call) else call for call in calls]
    identity = {k: v for k, v in run.segments[-1].header["run"].items() if k != "segment_id"}
    start = {key: value for key, value in start.items() if key != "partial"}
    times = microseconds_of(events[0]), microseconds_of(terminal)
    events = events_of(identity, 0, calls, (start, terminal["payload"]), times)
    return Trace([LiteralDocument({**trace.header_of(identity), "events": events})])


def calls_in(header: JsonObject, events: Iterable[JsonObject]) -> Iterator[ObservedCall]:
    """Yield the calls that `events_of` made a segment from."""
    fold = CallFold(header)
    span_ids: dict[str | None, str] = {}
    calls: dict[str, ObservedCall] = {}
    for event in events:
        node, kind, payload = fold.add(event), event["kind"], event.get("payload", {})
        facts = {key: value for key, value in payload.items() if key not in _DERIVED}
        if kind in (kinds.CALL_STARTED, _MODEL_START, kinds.SCOPE_ENTERED):
            span_id = str(payload.get("source_span_id"))
            parent_id = payload.get("source_parent_id") or span_ids.get(node.parent_id, "")
            calls[event["event_id"]] = ObservedCall(
                span_id, parent_id, microseconds_of(event), 0, facts, {}
            )
            span_ids[event["event_id"]] = span_id
        elif kind == kinds.PROVIDER_COST_RECORDED and node.id in calls:
            calls[node.id].cost = facts
        elif call := calls.pop(payload.get("call_started_event_id"), None):
            facts.pop("target_ref", None)
            yield replace(call, duration_us=payload.get("duration_us", 0), ending=facts)


def microseconds_of(event: JsonObject) -> int:
    milliseconds = round(datetime.fromisoformat(event["observed_at"]).timestamp() * 1000)
    offset: int = event.get("payload", {}).get("offset_us", 0)
    return milliseconds * 1000 + offset


def events_of(
    run: JsonObject,
    first_index: int,
    calls: Collection[ObservedCall],
    payloads: tuple[JsonObject, JsonObject],
    times_us: tuple[int, int],
) -> list[JsonObject]:
    """Return a whole segment. `payloads` and `times_us` are those of its start and its end."""
    writer, ordered = _Writer(run, first_index), _parents_first(calls)
    begins: dict[str, int] = {}
    moments = []
    for number, (call, parent_id) in enumerate(ordered):  # A child's clock may be behind.
        begin = begins[call.span_id] = max(call.start_us, begins.get(parent_id, 0))
        moments += [(begin, 0, number), (max(begin, call.end_us), 1, -number)]
    errors = {c.parent_id: c.error for c in calls if c.error and "fails_caller" in c.ending}
    writer.add(kinds.RUN_STARTED, times_us[0], payloads[0] | {"offset_us": times_us[0] % 1000})
    for _, is_end, number in sorted(moments):
        call, parent_id = ordered[abs(number)]
        if is_end:
            writer.end(call, parent_id, errors.get(call.span_id))
        else:
            writer.start(call, parent_id)
    writer.add(kinds.RUN_COMPLETED, times_us[1], payloads[1])
    return writer.events


def _parents_first(calls: Collection[ObservedCall]) -> list[tuple[ObservedCall, str]]:
    """Return each call with the id of its parent, or "" if that is missing or its descendant."""
    by_id = {c.span_id: c for c in sorted(calls, key=lambda c: (c.start_us, c.end_us, c.span_id))}
    children = defaultdict(list)
    for call in reversed(by_id.values()):
        children[call.parent_id].append((call, call.parent_id))
    ordered: dict[str, tuple[ObservedCall, str]] = {}
    for top in sorted(by_id.values(), key=lambda call: call.parent_id in by_id):
        stack = [(top, "")]
        while stack:
            call, _ = placed = stack.pop()
            if call.span_id not in ordered:
                ordered[call.span_id] = placed
                stack += children.get(call.span_id, ())
    return list(ordered.values())


class _Scope(msgspec.Struct, gc=False):
    """The keys that an event gets from the call that it happens in."""

    caller: JsonObject
    context: JsonObject
    start_id: str = ""


class _Writer:
    def __init__(self, run: JsonObject, first_index: int) -> None:
        self.events: list[JsonObject] = []
        self._run_id, self._first_index = run["run_id"], first_index
        self._event_prefix = trace.id_prefix("event", run)
        self._span_prefix = f"{trace.id_prefix('span', run)}{first_index}:"
        context = {"span_id": f"{self._span_prefix}1", "target_ref": run["entry_ref"]}
        self._scopes = {"": _Scope({"caller_ref": run["entry_ref"], "agent_ref": None}, context)}

    def add(self, kind: str, at_us: int, payload: JsonObject) -> str:
        index = self._first_index + len(self.events)
        event_id = f"{self._event_prefix}{index + 1}"
        self.events.append(
            {
                "event_id": event_id,
                "run_id": self._run_id,
                "sequence_index": index,
                "observed_at": trace.timestamp(at_us // 1000),
                "kind": kind,
                "payload": payload,
            }
        )
        return event_id

    def start(self, call: ObservedCall, parent_id: str) -> None:
        outer, target_ref = self._scopes[parent_id], call.start["target_ref"]
        payload = {"target_ref": target_ref, **outer.caller, **call.start}
        payload["offset_us"], payload["source_span_id"] = call.start_us % 1000, call.span_id
        if call.parent_id and (not parent_id or outer.context is self._scopes[""].context):
            payload["source_parent_id"] = call.parent_id
        payload["trace_context"] = outer.context
        if self._is_the_run(call, parent_id):
            start_id = self.add(kinds.SCOPE_ENTERED, call.start_us, payload)
            self._scopes[call.span_id] = replace(outer, start_id=start_id)
            return
        start_id = self.add(
            _MODEL_START if call.is_model else kinds.CALL_STARTED, call.start_us, payload
        )
        agent_ref = target_ref if target_ref.startswith("agent:") else outer.caller["agent_ref"]
        context = {
            "span_id": f"{self._span_prefix}{len(self.events)}",
            "call_event_id": start_id,
            "target_ref": target_ref,
        }
        caller = {"caller_ref": target_ref, "agent_ref": agent_ref}
        self._scopes[call.span_id] = _Scope(caller, context, start_id)

    def end(self, call: ObservedCall, parent_id: str, inner_error: str | None) -> None:
        outer, own = self._scopes[parent_id], self._scopes[call.span_id]
        if call.cost:
            cost = {**call.cost, "agent_ref": own.caller["agent_ref"], "trace_context": own.context}
            self.add(kinds.PROVIDER_COST_RECORDED, call.end_us, cost)
        payload = {
            "target_ref": call.start["target_ref"],
            **outer.caller,
            "call_started_event_id": own.start_id,
            "duration_us": call.duration_us,
            **call.ending,
        }
        kind: str = (
            kinds.AGENT_DECISION_PROVIDER_RETURNED if call.is_model else kinds.CALL_COMPLETED
        )
        if self._is_the_run(call, parent_id):
            kind = kinds.SCOPE_EXITED
        elif error := call.error or inner_error:
            kind, payload["runtime_error_code"] = kinds.FAILURE_DETECTED, error
            payload.setdefault("failure_family", "provider" if call.is_model else "handler")
        payload["trace_context"] = outer.context
        self.add(kind, call.end_us, payload)

    @staticmethod
    def _is_the_run(call: ObservedCall, parent_id: str) -> bool:
        """The span of one of Wakelog's own runs becomes the run's scope again, and is no call."""
        return not parent_id and "stands_for_run" in call.start
