"""What a tool call's first event says of its arguments, and of the calls that it repeats."""

from typing import Any

import msgspec

from wakelog.bus.drafts import Target
from wakelog.format.jsontext import JsonObject
from wakelog.format.payloads import Parameter, ToolStarted
from wakelog.format.snapshot import as_json, copied, pseudonym_of
from wakelog.format.walk import class_name
from wakelog.redaction.echoes import Echoes, secrets_among
from wakelog.runtime.arguments import Arguments, Bound
from wakelog.runtime.calls import Call
from wakelog.runtime.run_state import RunState

_DISTINCT_CALLS_REMEMBERED = 4096


def describe(
    parent: Call, target: Target, arguments: Arguments, bound: Bound | None, facts: ToolStarted
) -> JsonObject:
    """Add the arguments' names, types and pseudonyms to `facts`. Return the user's data."""
    if bound is None:
        _mark_repeat(parent, target, None, facts)
        return {}
    named, run = bound.named, parent.run
    are_safe = arguments.declared.issuperset(named) or run.recorder.scrubber.are_harmless(named)
    scrub = run.scrub_name if are_safe else str
    parameters = [
        Parameter(scrub(name), scrub(class_name(type(v))), pseudonym_of(v, run.pseudonyms))
        for name, v in named.items()
    ]
    _mark_repeat(parent, target, parameters, facts)
    if run.has_secret_name(named):  # Whoever has the key could try every PIN.
        parameters = [
            Parameter(each.name, each.type, None) if run.is_secret_name(name) else each
            for name, each in zip(named, parameters, strict=True)
        ]
    data: JsonObject = {}
    if are_safe:
        facts.parameters = parameters
    else:  # Names that the caller chose are the user's data, which the policies must see.
        data["parameters"] = msgspec.to_builtins(parameters)
    if arguments.captures:
        data["arguments"] = copied(arguments.captured(named), run.pseudonyms)
    return data


def echoes_of(arguments: JsonObject, run: RunState) -> Echoes | None:
    """Return the secrets among captured arguments, which the call's result must not repeat."""
    if dict not in map(type, arguments.values()) and not run.has_secret_name(arguments):
        return None
    secrets = list(secrets_among(arguments, run.is_secret_name))
    return Echoes(secrets) if secrets else None


def without_echoes(result: Any, echoes: Echoes, run: RunState) -> Any:
    return echoes.removed_from(as_json(result, run.pseudonyms)[0])


def _mark_repeat(
    parent: Call, target: Target, parameters: list[Parameter] | None, facts: ToolStarted
) -> None:
    """Number a call within its agent's invocation, and say which earlier call it repeats.

    Arguments that are unknown, or that cannot be read, equal no others.
    """
    memory = parent.memory_of("agent:")
    with parent.run.lock:
        step = facts.step_index = memory["step_index"] = memory.get("step_index", -1) + 1
        if parameters is None or not all([each.pseudonym for each in parameters]):  # noqa: C419
            return
        seen, key = memory.setdefault("tool_calls", {}), hash((target, frozenset(parameters)))
        first_step, count = seen.pop(key, (step, 0))
        seen[key] = (first_step, count + 1)
        if len(seen) > 2 * _DISTINCT_CALLS_REMEMBERED:
            memory["tool_calls"] = dict(list(seen.items())[-_DISTINCT_CALLS_REMEMBERED:])
    if count:
        facts.repeated_from_step, facts.identical_invocation_number = first_step, count + 1
