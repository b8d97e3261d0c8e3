"""Marks a tool call that repeats an earlier one of the same agent invocation. It stays allowed."""

import operator

from wakelog.bus.drafts import Call
from wakelog.model.jsontext import JsonObject
from wakelog.recording.arguments import Parameter
from wakelog.recording.notes import memory_of

_REMEMBERED = 4096
_PSEUDONYM = operator.attrgetter("pseudonym")


def repeat_facts(call: Call, parameters: list[Parameter]) -> JsonObject:
    """`step_index` counts the tool calls from 0. Arguments that cannot be read equal none."""
    memory, key = memory_of(call, "agent:"), hash((call.target, frozenset(parameters)))
    with call.run.lock:
        step = memory["step_index"] = memory.get("step_index", -1) + 1
        if None in map(_PSEUDONYM, parameters):
            return {"step_index": step}
        seen = memory.setdefault("tool_calls", {})
        first, count = seen.pop(key, (step, 0))
        seen[key] = (first, count + 1)
        if len(seen) > 2 * _REMEMBERED:
            memory["tool_calls"] = dict(list(seen.items())[-_REMEMBERED:])
    if not count:
        return {"step_index": step}
    repeat = {"repeated_from_step": first, "identical_invocation_number": count + 1}
    return {"step_index": step, **repeat}
