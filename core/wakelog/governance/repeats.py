"""Marks a tool call that repeats an earlier one of the same agent invocation. It stays allowed."""

from wakelog.bus.drafts import Call
from wakelog.model.jsontext import JsonObject
from wakelog.recording.notes import memory_of

_REMEMBERED = 4096


def repeat_facts(call: Call, parameters: list[JsonObject]) -> JsonObject:
    """`step_index` counts the tool calls from 0. Arguments that cannot be read equal none."""
    memory = memory_of(call, "agent:")
    values = frozenset([(each["name"], each["pseudonym"]) for each in parameters])
    with call.run.lock:
        step = memory["step_index"] = memory.get("step_index", -1) + 1
        if any(each["pseudonym"] is None for each in parameters):
            return {"step_index": step}
        seen, key = memory.setdefault("tool_calls", {}), hash((call.target, values))
        first, count = seen.pop(key, (step, 0))
        seen[key] = (first, count + 1)
        if len(seen) > 2 * _REMEMBERED:
            memory["tool_calls"] = dict(list(seen.items())[-_REMEMBERED:])
    repeat = {"repeated_from_step": first, "identical_invocation_number": count + 1}
    return {"step_index": step, **repeat} if count else {"step_index": step}
