"""The one pass over a run's events, which validates them, scans them and feeds every rule."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from wakelog.audit import words
from wakelog.audit.diagnostics import Diagnostics
from wakelog.audit.leaks import LeakScan
from wakelog.errors import InvalidTrace, StorageError, WakelogError
from wakelog.model import jsontext, refused
from wakelog.model.jsontext import JsonObject
from wakelog.model.validation import Validator
from wakelog.reading.calls import CallFold, CallNode
from wakelog.reading.files import TraceFile
from wakelog.reading.trace import Document, Trace


class Rule(Protocol):
    def see(self, event: JsonObject, call: CallNode) -> None:
        """`call` is the call that the event starts, ends or is in."""

    def segment_ended(self) -> None: ...


def examine(trace: Trace, rules: Sequence[Rule], leaks: LeakScan, diagnostics: Diagnostics) -> bool:
    """Whether the trace could be read to its end. Raises if it is not JSON, or out of reach."""
    try:
        for segment in trace.segments:
            _examine_segment(segment, rules, leaks, diagnostics)
    except (InvalidTrace, StorageError) as fault:
        report_fault(fault, diagnostics)
        return False
    return True


def report_fault(fault: WakelogError, diagnostics: Diagnostics) -> None:
    """A broken contract or a broken chain is a finding. Anything else is raised."""
    if fault.code == "TraceStorageCorrupt":
        diagnostics.add(fault.code, "the journal's events are missing or were changed")
        return
    if not isinstance(fault, InvalidTrace) or fault.code == InvalidTrace.code:
        raise fault
    problem = str(fault).rpartition(f"{fault.path} ")[2].rpartition(": ")[2]
    message = f"the trace is invalid here: it {problem}" if fault.path != "$" else problem
    diagnostics.add(fault.code, message, field=fault.path)
    key = fault.path.rpartition(".")[2]
    if fault.code == "TraceSensitiveFieldForbidden" and key in refused.SECRET_KEYS:
        diagnostics.add(words.SECRET_LEAK, "this key announces a secret", field=key)
    elif fault.code == "TraceAirCommitmentInvalid":
        message = "the trace does not commit to a program"
        diagnostics.add("TraceAirCommitmentMissing", message, field="run.air_digest")


def _examine_segment(
    segment: Document, rules: Sequence[Rule], leaks: LeakScan, diagnostics: Diagnostics
) -> None:
    leaks.document(segment.header, "trace")
    fold, last = CallFold(segment.header), {}
    for text, events in _validated(segment):
        leaks.events(text, events)
        for last in events:
            call = fold.add(last)
            for rule in rules:
                rule.see(last, call)
    for rule in rules:
        rule.segment_ended()
    if last["kind"] == "admission_refused":
        message = "the program was refused before it ran, so there is no run to attest"
        diagnostics.add("AdmissionRefused", message, severity="warning")
    elif last["kind"] != "run_completed":
        why = "is still being recorded" if segment.live else "was interrupted"
        message = f"the trace is incomplete: its segment {why} after this event"
        diagnostics.add("TraceIncomplete", message, event_id=last["event_id"], severity="warning")


def _validated(segment: Document) -> Iterator[tuple[bytes, list[JsonObject]]]:
    """The events in groups, as text and as objects."""
    if isinstance(segment, TraceFile):  # It validates what it reads.
        yield from ((jsontext.encode_lines(events), events) for events in segment.groups())
        return
    validator = Validator(segment.header)
    for text in segment.chunks():
        events = jsontext.decode_lines(text)
        for event in events:
            validator.check(event)
        yield text, events
    validator.finish(allow_prefix=True)
