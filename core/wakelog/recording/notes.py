"""Events inside a call that are never filtered: those of evidence and of governance."""

import time
from collections.abc import Iterator
from typing import Any

from wakelog.bus.drafts import NOTED, Call, Draft, Ticket
from wakelog.model.jsontext import JsonObject
from wakelog.recording.snapshot import snapshot


def note(
    call: Call,
    kind: str,
    facts: JsonObject | None = None,
    data: JsonObject | None = None,
    ticket: Ticket | None = None,
) -> None:
    """`data` passes the policies. `facts` do not, so a user's text gets there only by `named`."""
    text = snapshot(data, call.buffer) if data else None
    call.buffer.add(Draft(NOTED + kind, time.time(), call, text, facts, None, ticket))


def named(call: Call, name: object) -> str:
    """An identity, scrubbed."""
    return call.run.pipeline.chain.sites.name(str(name))


def who(call: Call) -> JsonObject:
    agent_ref = call.agent and named(call, call.agent.ref)
    return {"caller_ref": named(call, call.target.ref), "agent_ref": agent_ref}


def ancestry(call: Call | None) -> Iterator[Call]:
    """The call, its caller, and so on up to the run's own block."""
    while call is not None:
        yield call
        call = call.parent


def memory_of(call: Call, kind: str) -> dict[Any, Any]:
    """What is remembered for as long as the nearest call of this kind lasts, or else the run."""
    while call.parent is not None and not call.target.ref.startswith(kind):
        call = call.parent
    if call.memory is None:
        with call.run.lock:
            call.memory = {} if call.memory is None else call.memory
    return call.memory
