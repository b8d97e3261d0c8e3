"""`emit`: events for what the host decides, such as secret handles, memory and skill packs."""

from typing import Any

from wakelog.bus.drafts import Call
from wakelog.errors import InvalidEvent
from wakelog.model.jsontext import JsonObject
from wakelog.model.kinds import FAILURE_FAMILIES, FORBIDDEN_KEYS, KINDS
from wakelog.model.refused import ANSWER_KEYS
from wakelog.recording.context import recording_call
from wakelog.recording.notes import memory_of, named, note, who
from wakelog.recording.snapshot import pseudonym_of

_OF_THE_RUN = ("admission_refused", "run_started", "run_completed")
_OUR_KEYS = {"trace_context", "call_started_event_id", "group_id", "branch_id", "parent_branch_id"}
# By the start of a kind: the keys that say what the event is about.
_REQUIRED = {
    "secret_handle_": ("secret_handle",),
    "memory_": ("memory_ref",),
    "skill_pack_act": ("skill_pack_ref",),
    "skill_pack_resource_": ("skill_pack_ref", "resource_ref"),
    "trigger_e": ("trigger_ref",),
    "trigger_rate_": ("trigger_ref",),
    "agent_capability_selected": ("selected_ref",),
    "agent_capability_re": ("selected_ref",),
    "failure_detected": ("runtime_error_code", "failure_family"),
}
_ONCE = ("skill_pack_discovery_listed", "skill_pack_activated", "skill_pack_resource_loaded")
_FREE_TEXT = ("reason", "reported_reason", "review_reason", "review_prompt")


def emit(kind: str, /, **payload: Any) -> None:
    """Record an event of one of Touba's kinds in the running call. The payload is scrubbed.

    Raises `InvalidEvent` if the trace could not hold it, also outside a run.
    """
    check(kind, payload)
    if (call := recording_call()) is None or (kind in _ONCE and _is_repeat(call, kind, payload)):
        return
    facts = {key: value for key, value in who(call).items() if key not in payload}
    if kind == "failure_detected":
        facts |= {key: named(call, payload.pop(key)) for key in _REQUIRED[kind]}
    if kind.startswith(("agent_decision_", "agent_direct_", "agent_human_review_")):
        facts |= {f"{key}_present": True for key in _FREE_TEXT if payload.pop(key, None)}
    note(call, kind, facts, {key: value for key, value in payload.items() if key not in facts})


def check(kind: str, payload: JsonObject) -> None:
    if kind not in KINDS:
        raise InvalidEvent(f"'{str(kind)[:80]}' is not a kind of event", "MachineEnumUnknown")
    if kind in _OF_THE_RUN:
        raise InvalidEvent(f"{kind} comes from the run itself, once")
    refused = FORBIDDEN_KEYS | (ANSWER_KEYS if kind == "user_interaction_answered" else set())
    if keys := payload.keys() & refused:
        raise InvalidEvent(f"{kind} must not hold '{min(keys)}'", "TraceSensitiveFieldForbidden")
    if keys := payload.keys() & _OUR_KEYS:
        raise InvalidEvent(f"'{min(keys)}' is set by Wakelog")
    for key in (key for start, keys in _REQUIRED.items() if kind.startswith(start) for key in keys):
        if not (isinstance(payload.get(key), str) and payload[key].strip()):
            raise InvalidEvent(f"{kind} needs the text '{key}'", "MachineTypeMismatch")
    if kind == "failure_detected" and payload["failure_family"] not in FAILURE_FAMILIES:
        families = ", ".join(sorted(FAILURE_FAMILIES))
        raise InvalidEvent(f"failure_family is one of {families}", "MachineEnumUnknown")


def _is_repeat(call: Call, kind: str, payload: JsonObject) -> bool:
    """Whether this agent invocation has already traced just this of the pack or its resource."""
    memory = memory_of(call, "agent:")
    key = (
        kind,
        *[
            payload[each]
            for each in ("skill_pack_ref", "resource_ref")
            if type(payload.get(each)) is str
        ],
    )
    content = pseudonym_of(payload, call.buffer.pseudonyms)
    is_repeat = content is not None and memory.get(key) == content
    memory[key] = content
    return is_repeat
