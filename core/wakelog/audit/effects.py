"""The rules on guarded effects: no retry without a read-back, and no effect left in doubt."""

import hashlib
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from wakelog.audit.diagnostics import Diagnostics, Severity
from wakelog.model import jsontext
from wakelog.model.fields import text_at
from wakelog.model.jsontext import JsonObject
from wakelog.reading.calls import CallNode


class Finding(NamedTuple):
    """What an operator found out about an effect."""

    observed_at: str
    effect_id: str
    applied: bool


def finding_in(event: JsonObject) -> Finding | None:
    payload = event.get("payload", {})
    status = payload.get("effect_status")
    if (
        event["kind"] == "tool_execution_status"
        and payload.get("phase") == "journal_restore"
        and status in ("applied", "previously_applied", "not_applied")
        and (effect_id := text_at(payload, "effect_id"))
    ):
        return Finding(event.get("observed_at", ""), effect_id, status != "not_applied")
    return None


class Effects:
    """Follows each effect through the segments of a run, or through all attempts of a job.

    `findings` come from other runs. Each takes its place among the events by its time.
    """

    def __init__(self, diagnostics: Diagnostics, findings: Iterable[Finding] = ()) -> None:
        self._diagnostics = diagnostics
        self._findings = deque(sorted(findings, key=lambda finding: finding.observed_at))
        self._applied: set[int] = set()
        self._in_doubt: dict[int, str] = {}  # With the id of the event that raised the doubt.
        self._open: dict[str, int] = {}  # The effect of each guarded call that has not ended.
        self._announced: set[str] = set()  # The open calls that said their body would run again.

    def see(self, event: JsonObject, call: CallNode) -> None:
        payload = event.get("payload", {})
        ends_guarded_call = call.end is event and call.id in self._open
        if not (ends_guarded_call or "effect_id" in payload):
            return
        while self._findings and self._findings[0].observed_at < event.get("observed_at", ""):
            self._accept(self._findings.popleft())
        kind, effect_id = event["kind"], text_at(payload, "effect_id")
        if ends_guarded_call:
            self._end(call.id, event, payload)
        elif effect_id is None:
            return
        elif kind == "call_started":
            self._open[call.id] = _short(effect_id)
        elif finding := finding_in(event):
            self._accept(finding)
        elif kind == "tool_execution_status":
            self._guard(
                _short(effect_id), event, text_at(payload, "call_started_event_id") or call.id
            )
        elif kind == "failure_detected" and payload.get("effect_state") == "unknown":
            self._doubt(_short(effect_id), event["event_id"])  # Touba's calls name no effect.

    def segment_ended(self) -> None:
        """An open call that announced no retry may have died in its read-back: that is a warning."""
        for call_id, effect in self._open.items():
            self._dispatched(effect, call_id, "error" if call_id in self._announced else "warning")
            self._in_doubt[effect] = call_id
        self._open, self._announced = {}, set()

    def finish(self, severity: Severity = "error") -> None:
        while self._findings:
            self._accept(self._findings.popleft())
        for event_id in self._in_doubt.values():
            message = "nothing says whether this effect was applied"
            self._diagnostics.add(
                "EvidenceEffectInDoubt", message, event_id=event_id, severity=severity
            )

    def _guard(self, effect: int, event: JsonObject, call_id: str) -> None:
        payload = event["payload"]
        if payload.get("read_back") is True:
            found = payload.get("effect_status")
            if found == "applied" or (found, payload.get("status")) == ("not_applied", "accepted"):
                self._settle(effect, applied=found == "applied")
            else:
                self._doubt(effect, event["event_id"])
        elif payload.get("phase") == "dispatch" and payload.get("status") == "started":
            if call_id in self._open:
                self._announced.add(call_id)
            if payload.get("retry_basis") == "operator":
                self._settle(effect, applied=False)

    def _end(self, call_id: str, event: JsonObject, payload: JsonObject) -> None:
        effect = self._open.pop(call_id)
        self._announced.discard(call_id)
        completed = event["kind"] == "call_completed"
        state = payload.get("effect_state", "applied" if completed else "unknown")
        if completed and payload.get("result_origin") == "read_back":
            self._settle(effect, applied=True)
        elif state == "not_dispatched":
            if payload.get("runtime_error_code") == "AlreadyApplied":
                self._settle(effect, applied=True)
        else:
            self._dispatched(effect, call_id, "error")
            if state == "applied":
                self._settle(effect, applied=True)
            elif state != "not_applied":  # A body that did nothing leaves the state as it was.
                self._in_doubt[effect] = event["event_id"]

    def _dispatched(self, effect: int, call_id: str, severity: Severity) -> None:
        if effect in self._in_doubt or effect in self._applied:
            verb = "ran" if severity == "error" else "may have run"
            message = f"this call {verb} again, and no read-back had shown its effect to be absent"
            self._diagnostics.add(
                "EvidenceRetryWithoutReadBack", message, event_id=call_id, severity=severity
            )

    def _accept(self, finding: Finding) -> None:
        self._settle(_short(finding.effect_id), applied=finding.applied)

    def _settle(self, effect: int, *, applied: bool) -> None:
        self._in_doubt.pop(effect, None)
        if applied:
            self._applied.add(effect)
        else:
            self._applied.discard(effect)

    def _doubt(self, effect: int, event_id: str) -> None:
        if effect not in self._applied:
            self._in_doubt.setdefault(effect, event_id)


def _short(effect_id: str) -> int:
    """A run may hold half a million effects, and this takes a quarter of the room of an id."""
    return int.from_bytes(hashlib.blake2b(jsontext.encode(effect_id), digest_size=11).digest())
