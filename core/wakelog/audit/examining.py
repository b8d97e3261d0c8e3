"""The one pass over a run's events, which validates them, scans them and feeds every rule."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from wakelog.audit import words
from wakelog.audit.diagnostics import Diagnostics
from wakelog.audit.leaks import LeakScan
from wakelog.base.errors import InvalidTrace, StorageError, WakelogError
from wakelog.format import kinds, refused
from wakelog.format.documents import Document, Trace
from wakelog.format.fields import is_tool
from wakelog.format.groups import EventGroup
from wakelog.format.jsontext import JsonObject
from wakelog.format.trace_files import TraceFile
from wakelog.format.validation import Validator
from wakelog.redaction.sieve import Sieve
from wakelog.views.calls import CallFold, CallNode

# A check is called with every event, in groups.
type Check = Callable[[list[JsonObject]], None]

_GROUP_BYTES = 256 * 1024
_BOUNDS = frozenset({kinds.RUN_STARTED, kinds.RUN_COMPLETED})


class Rule(Protocol):
    """A rule sees a run's start and end, its tool calls, and events with evidence or an effect."""

    def see(self, event: JsonObject, call: CallNode) -> None:
        """Take the next event. `call` is the call that the event starts, ends or lies in."""

    def segment_ended(self) -> None: ...


def examine(
    trace: Trace,
    rules: Sequence[Rule],
    checks: Sequence[Check],
    leaks: LeakScan,
    diagnostics: Diagnostics,
) -> bool:
    """Examine the trace, and return whether it could be read to its end.

    Raise if the trace is not JSON or cannot be reached.
    """
    try:
        for segment in trace.segments:
            last = _examine_segment(segment, rules, checks, leaks)
            _check_ending(last, diagnostics, live=segment.live)
    except (InvalidTrace, StorageError) as fault:
        report_fault(fault, diagnostics)
        return False
    return True


def report_fault(fault: WakelogError, diagnostics: Diagnostics) -> None:
    """Report a broken contract or a broken chain as a diagnostic, and raise any other fault."""
    if fault.code == "TraceStorageCorrupt":
        diagnostics.add(fault.code, "the journal's events are missing or were changed")
        return
    if not isinstance(fault, InvalidTrace) or fault.code == InvalidTrace.code:
        raise fault
    _, has_path, problem = str(fault).rpartition(f"{fault.path} ")
    message = f"this {problem}" if has_path else problem.rpartition(": ")[2]
    diagnostics.add(fault.code, message, field=fault.path)
    key = fault.path.rpartition(".")[2]
    if fault.code == "TraceSensitiveFieldForbidden" and key in refused.SECRET_KEYS:
        diagnostics.add(words.SECRET_LEAK, "this key announces a secret", field=key)
    elif fault.code == "TraceAirCommitmentInvalid":
        message = "the trace does not commit to a program"
        diagnostics.add("TraceAirCommitmentMissing", message, field="run.air_digest")


def _examine_segment(
    segment: Document, rules: Sequence[Rule], checks: Sequence[Check], leaks: LeakScan
) -> JsonObject:
    """Pass a segment to the leak scan, the checks and the rules, and return its last event."""
    leaks.document(segment.header, "trace")
    fold = CallFold(segment.header)
    sieve = Sieve(segment.header["run"])
    for group in _validated(segment):
        leaks.events(group, sieve, segment.header["run"])
        for check in checks:
            check(group.events)
        for event in _evidence_among(_candidates(group, fold), fold):
            call = fold.add(event)
            for rule in rules:
                rule.see(event, call)
    for rule in rules:
        rule.segment_ended()
    return group.last


def _candidates(group: EventGroup, fold: CallFold) -> list[JsonObject]:
    """Return the events that `_evidence_among` may pick, and decode no others."""
    if not (columns := group.columns):
        return group.events
    tools = {site for site in columns.distinct_sites if is_tool(site[1])}
    marked = {
        position
        for position, (kind, rest) in enumerate(zip(columns.kinds, columns.rests, strict=True))
        if "evidence" in rest or "effect_id" in rest or kind in _BOUNDS
    }
    if tools:
        marked.update(position for position, site in enumerate(columns.sites) if site in tools)
    # An event may be picked for its link to an earlier one that was picked.
    opened = {*fold.open, *(columns.envelopes[position].event_id for position in marked)}
    for position, link in enumerate(() if opened.isdisjoint(columns.links) else columns.links):
        if link in opened:
            marked.add(position)
            opened.add(columns.envelopes[position].event_id)
    return group.at(sorted(marked))


def _evidence_among(events: list[JsonObject], fold: CallFold) -> Iterator[JsonObject]:
    """Yield the events that rules see, without the steps and details that fill most of a run."""
    for event in events:
        payload = event.get("payload", {})
        if (
            "evidence" in payload
            or "effect_id" in payload
            or is_tool(payload.get("target_ref"))
            or payload.get("call_started_event_id") in fold.open
            or event["kind"] in _BOUNDS
        ):
            yield event


def _check_ending(last: JsonObject, diagnostics: Diagnostics, *, live: bool) -> None:
    if last["kind"] == kinds.ADMISSION_REFUSED:
        message = "the program was refused before it ran, so there is no run to attest"
        diagnostics.add("AdmissionRefused", message, severity="warning")
    elif last["kind"] != kinds.RUN_COMPLETED:
        why = "is still being recorded" if live else "was interrupted"
        message = f"the trace is incomplete: its segment {why} after this event"
        diagnostics.add("TraceIncomplete", message, event_id=last["event_id"], severity="warning")


def _validated(segment: Document) -> Iterator[EventGroup]:
    if isinstance(segment, TraceFile):  # A trace file validates its events as it reads them.
        yield from segment.groups()
        return
    validator = Validator(segment.header)
    for group in map(EventGroup.of_lines, _joined(segment.chunks())):
        validator.check_all(group)
        yield group
    validator.finish(allow_prefix=True)


def _joined(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Join small chunks. A journal has a row for each tool call, and checks cost less in bulk."""
    waiting, size = list[bytes](), 0
    for chunk in chunks:
        waiting.append(chunk)
        if (size := size + len(chunk)) >= _GROUP_BYTES:
            yield b"".join(waiting)
            waiting, size = [], 0
    if waiting:
        yield b"".join(waiting)
