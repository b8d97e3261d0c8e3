"""Records the phases. Handles, versions, labels and outcomes stay; values become pseudonyms.

Outside a run, each function does nothing.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from wakelog.bus.barrier import Barrier
from wakelog.bus.drafts import Call
from wakelog.errors import SettingsError
from wakelog.governance.terms import Job
from wakelog.model.jsontext import JsonObject
from wakelog.recording import context, failures
from wakelog.recording.context import recording_call
from wakelog.recording.notes import ancestry, named, note, who
from wakelog.recording.snapshot import class_name, copied, pseudonym_of
from wakelog.recording.toolcall import Contract, ToolCall

Labels = Iterable[str]
Values = Mapping[str, Any] | None


def checkpoint(
    name: str,
    *,
    sources: Mapping[str, str | int] | None = None,
    freshness: Values = None,
    selected: Values = None,
    excluded: Labels = (),
    reasons: Mapping[str, str] | None = None,
) -> None:
    """Bind the state that what follows relies on, and sync it.

    `sources` maps handles to versions, and `freshness` handles to when they were read. `reasons`
    says why each selected field is needed.
    """
    if (call := recording_call()) is None:
        return
    run, name = call.run, named(call, name)
    own = {"checkpoint": name, "checkpoint_id": f"{run.segment_number}.{run.count('checkpoint')}"}
    fields = {
        **own,
        "parent_checkpoint_id": _bound(call).get("checkpoint_id"),
        "sources": dict(sources or {}),
        "freshness": dict(freshness or {}),
        "selected": hidden_members(call, selected),
        "excluded": _labels(excluded),
        "reasons": dict(reasons or {}),
    }
    facts = {"binding": name, "value_ref": f"value:{name}"}
    note_phase(call, "binding_created", "checkpoint_bind", facts, fields)
    context.checkpoint.set((run.id, own))
    Barrier(call.buffer, sync=True).wait()
    call.buffer.raise_if_failed()


def decide(
    transition: str,
    *,
    alternatives: Labels = (),
    constraints: Labels = (),
    refuse_if: Labels = (),
    escalate_if: Labels = (),
    reason: str | None = None,
) -> None:
    """Record a choice. A `reason` leaves its pseudonym; if there is none, none is made up."""
    if call := recording_call():
        fields: JsonObject = {
            "transition": transition,
            "alternatives": _labels(alternatives),
            "constraints": _labels(constraints),
            "refuse_if": _labels(refuse_if),
            "escalate_if": _labels(escalate_if),
        }
        facts: JsonObject = {"selected_ref": named(call, transition)}
        if reason:
            facts["reason_present"], fields["reason"] = True, hidden(call, reason)
        note_phase(call, "agent_decision_recorded", "decision", facts, fields)


def observe(
    *,
    status: str | int | None = None,
    receipt: Any = None,
    changed: Mapping[str, str | int] | None = None,
) -> None:
    """Inside a tool: the system's raw status, its receipt, and the records' new versions."""
    tools = (each for each in ancestry(recording_call()) if isinstance(each, ToolCall))
    if call := next(tools, None):
        fields = {
            "status": status,
            "receipt": hidden(call, receipt),
            "changed": changed and dict(changed),
        }
        given = {key: value for key, value in fields.items() if value is not None}
        call.observed = (call.observed or _bound(call)) | copied(given, call.buffer)


def postcondition(
    name: str,
    checks: Mapping[str, object],
    *,
    read_back: Any = None,
    next_transitions: Labels = (),
    committed: Values = None,
) -> bool:
    """Record the checks made on an authoritative read-back. Returns whether all of them hold."""
    if not checks:
        raise SettingsError("a postcondition needs at least one check")
    outcomes = {check: bool(outcome) for check, outcome in checks.items()}
    passed = all(outcomes.values())
    if call := recording_call():
        fields = {
            "name": name,
            "passed": passed,
            "checks": outcomes,
            "read_back": hidden(call, read_back),
            "next_transitions": _labels(next_transitions),
            "committed": hidden_members(call, committed),
        }
        facts = {
            "condition_ref": f"value:{named(call, name)}",
            "condition_result": passed,
            "selected_edge_role": "true" if passed else "false",
        }
        note_phase(call, "branch_evaluated", "postcondition", facts, fields)
    return passed


def recover(
    failure: BaseException | str, decision: str, *, preserved: Labels = (), escalation: Any = None
) -> None:
    """Record the fallback that was chosen after an error, or after a failure with this label."""
    if call := recording_call():
        if isinstance(failure, BaseException):
            failure = str(failures.failure_facts(failure, call)["runtime_error_code"])
        fields = {
            "failure": failure,
            "decision": decision,
            "preserved": _labels(preserved),
            "escalation": hidden(call, escalation),
        }
        facts = {"failure_path_ref": named(call, failure), "target_node_id": named(call, decision)}
        note_phase(call, "fallback_selected", "recovery", facts, fields)


def note_envelope(block: Call, job: Job, tenant: str | None) -> None:
    fields = {
        "job_id": job.id,
        "tenant": tenant,
        "goal": hidden(block, job.goal),
        "attempt": job.attempt,
        "model_version": job.model_version,
        "graph_version": job.graph_version,
        "policy_version": job.policy_version,
    }
    facts = {"trigger_ref": f"job:{named(block, job.id)}", "source_kind": "job"}
    note_phase(block, "trigger_event_accepted", "job_envelope", facts, fields)


def of_tool_call(call: ToolCall, contract: Contract, is_in_job: bool) -> JsonObject | None:
    """None outside a job and a checkpoint, if the tool declares nothing: its event says all."""
    bound = _bound(call)
    if not (bound or is_in_job or contract.authority or contract.expects or contract.timeout):
        return None
    call.observed = bound
    return {
        "phase": "tool_call",
        **bound,
        "authority": contract.authority,
        "expected_postcondition": contract.expects,
        "timeout_ms": None if contract.timeout is None else round(contract.timeout * 1000),
    }


def of_outcome(call: ToolCall, result: Any, error: BaseException | None) -> JsonObject:
    output = {"type": class_name(type(result)), "pseudonym": hidden(call, result)}
    return {
        "phase": "observed_result",
        **(call.observed or {}),
        "output": None if error else output,
    }


def note_phase(call: Call, kind: str, phase: str, facts: JsonObject, fields: JsonObject) -> None:
    note(call, kind, facts | who(call), {"evidence": {"phase": phase, **_bound(call), **fields}})


def hidden(call: Call, value: Any) -> str | None:
    return None if value is None else pseudonym_of(value, call.buffer.pseudonyms)


def hidden_members(call: Call, values: Values) -> JsonObject:
    return {name: hidden(call, value) for name, value in (values or {}).items()}


def _bound(call: Call) -> JsonObject:
    bound = context.checkpoint.get()
    return bound[1] if bound and bound[0] == call.run.id else {}


def _labels(labels: Labels) -> list[str]:
    return [labels] if isinstance(labels, str) else list(labels)
