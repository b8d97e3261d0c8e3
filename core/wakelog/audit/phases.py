"""The rules on a run that claims success: no phase is missing, and no postcondition failed."""

from wakelog.audit.diagnostics import Diagnostics
from wakelog.model import jsontext
from wakelog.model.fields import is_tool, object_at
from wakelog.model.jsontext import JsonObject
from wakelog.reading.calls import CallNode

# A phase counts only on a kind that carries it.
_CARRIED = {
    "trigger_event_accepted": "job_envelope",
    "binding_created": "checkpoint_bind",
    "agent_decision_recorded": "decision",
    "call_started": "tool_call",
    "call_completed": "observed_result",
    "failure_detected": "observed_result",
    "branch_evaluated": "postcondition",
    "fallback_selected": "recovery",
    "agent_interface_result_returned": "terminal_evidence",
}
_ALWAYS_DUE = ("checkpoint_bind", "decision", "terminal_evidence")


def phase_of(event: JsonObject) -> str | None:
    phase = _CARRIED.get(event["kind"])
    claimed = object_at(event.get("payload"), "evidence").get("phase")
    return phase if claimed == phase else None


class Phases:
    """Judges one run, across its segments."""

    def __init__(self, diagnostics: Diagnostics) -> None:
        self._diagnostics = diagnostics
        self._seen: set[str] = set()
        self._due: dict[str, str] = {}  # Each phase, and the event that first called for it.
        self._bare_calls: dict[str, str] = {}  # A tool's phase, and the first event without it.
        self._failed: dict[bytes, str] = {}  # A postcondition's name, and its event.
        self._envelope_index: int | None = None  # In this segment.
        self.claims_success = False

    def see(self, event: JsonObject, call: CallNode) -> None:
        payload = event.get("payload", {})
        phase = phase_of(event) if "evidence" in payload else None
        if phase is not None:
            self._add_phase(phase, event)
        if event["kind"] == "run_completed":
            self.claims_success = payload["status"] == "success"
        elif event["kind"] == "run_started":
            self.claims_success = False
        elif is_tool(call.target_ref) and call.start["kind"] == "call_started":
            self._add_tool(event, call, phase)

    def segment_ended(self) -> None:
        self._envelope_index = None

    def finish(self) -> None:
        if not self.claims_success:
            return
        for event_id in self._failed.values():
            message = "the run claims success, and this postcondition failed"
            self._diagnostics.add("EvidencePostconditionFailed", message, event_id=event_id)
        if "job_envelope" in self._seen:
            missing = {phase: why for phase, why in self._due.items() if phase not in self._seen}
            for phase, event_id in (missing | self._bare_calls).items():
                message = f"the run claims success, and lacks the {phase} that this event calls for"
                self._diagnostics.add(
                    "EvidencePhaseMissing", message, field=phase, event_id=event_id
                )

    def _add_phase(self, phase: str, event: JsonObject) -> None:
        self._seen.add(phase)
        if phase == "job_envelope" and self._envelope_index is None:
            self._envelope_index = event["sequence_index"]
            self._due = dict.fromkeys(_ALWAYS_DUE, event["event_id"]) | self._due
        elif phase == "postcondition":
            evidence = event["payload"]["evidence"]
            name = jsontext.canonical(evidence.get("name"))
            outcomes = [evidence.get("passed"), *object_at(evidence, "checks").values()]
            if all(outcome is True for outcome in outcomes):
                self._failed.pop(name, None)
            else:
                self._failed[name] = event["event_id"]

    def _add_tool(self, event: JsonObject, call: CallNode, phase: str | None) -> None:
        payload, event_id = event.get("payload", {}), event["event_id"]
        if call.start is event:
            if payload.get("read_only") is not True:
                self._due.setdefault("postcondition", event_id)
        elif call.end is not event:
            return
        elif call.outcome == "failed" and payload["failure_family"] != "human_stop":
            self._due.setdefault("recovery", event_id)
        declared_at = self._envelope_index
        if phase is None and declared_at is not None and call.start["sequence_index"] > declared_at:
            self._bare_calls.setdefault(_CARRIED[event["kind"]], event_id)
