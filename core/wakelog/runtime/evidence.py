"""What the runtime itself adds to the evidence: a job's envelope, and the phases of a tool call."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

from wakelog.format import kinds
from wakelog.format.fields import object_at
from wakelog.format.jsontext import JsonObject
from wakelog.format.payloads import Attributed, JobAccepted
from wakelog.format.walk import class_name
from wakelog.redaction.markers import redacted
from wakelog.runtime.calls import Call
from wakelog.runtime.terms import Contract, Job
from wakelog.views.evidence import CARRIED

type NameOf = Callable[[str], str]  # This gives the text of a phase's field, scrubbed.

# The checkpoint that was bound last, here or before this task began: its run's id, and its fields.
checkpoint: ContextVar[tuple[str, JsonObject] | None] = ContextVar(
    "wakelog.checkpoint", default=None
)


def bound_checkpoint(call: Call) -> JsonObject:
    """Return the name and the id of the checkpoint that holds, or else an empty dict."""
    bound = checkpoint.get()
    return bound[1] if bound and bound[0] == call.run.id else {}


def note_phase(
    call: Call, kind: str, fields: JsonObject, facts_from: Callable[[NameOf], Attributed]
) -> None:
    """Record the phase that events of this kind carry.

    Touba's facts repeat some of the fields. `facts_from` gets those as the policies leave them, so
    that no copy escapes a policy.
    """
    data = {"evidence": {"phase": CARRIED[kind], **bound_checkpoint(call), **fields}}
    scrubbed = object_at(call.run.names_from(data, call.run.pseudonyms), "evidence")
    facts = facts_from(lambda field: call.scrubbed(scrubbed.get(field, redacted("dropped"))))
    caller = call.as_caller()
    facts.caller_ref, facts.agent_ref = caller["caller_ref"], caller["agent_ref"]
    call.note(kind, facts, data)


def hidden(call: Call, value: Any) -> str | None:
    """Return the pseudonym of a value, or None if there is no value."""
    return None if value is None else call.pseudonym(value)


def hidden_members(call: Call, values: Mapping[str, Any] | None) -> JsonObject:
    """Return the pseudonym of each value. As among parameters, a secret gets none."""
    return {
        name: redacted("secret") if call.run.is_secret_name(str(name)) else hidden(call, value)
        for name, value in (values or {}).items()
    }


def note_job(block: Call, job: Job) -> None:
    fields = {
        "job_id": job.id,
        "tenant": block.inherited.tenant,
        "goal": hidden(block, job.goal),
        "attempt": job.attempt,
        "model_version": job.model_version,
        "graph_version": job.graph_version,
        "policy_version": job.policy_version,
    }
    kind = kinds.TRIGGER_EVENT_ACCEPTED
    note_phase(block, kind, fields, lambda name: JobAccepted(f"job:{name('job_id')}", "job"))


def of_tool_call(parent: Call, contract: Contract) -> JsonObject | None:
    """Return None if the call's own event says all: it declares nothing, and nothing is bound."""
    bound = bound_checkpoint(parent)
    declares = contract.authority or contract.expects or contract.timeout
    if not (bound or parent.inherited.is_in_job or declares):
        return None
    return {
        "phase": "tool_call",
        **bound,
        "authority": contract.authority,
        "expected_postcondition": contract.expects,
        "timeout_ms": None if contract.timeout is None else round(contract.timeout * 1000),
    }


def of_outcome(call: Call, result: Any, error: BaseException | None) -> JsonObject:
    output = {"type": class_name(type(result)), "pseudonym": hidden(call, result)}
    return {
        "phase": "observed_result",
        **(call.observed or {}),
        "output": None if error else output,
    }
