"""Drafts the start and the end of a call. Steps and agents need nothing more."""

from collections.abc import Iterable
from time import time
from typing import Any

import msgspec

from wakelog.bus.barrier import Barrier
from wakelog.bus.drafts import Call, Draft, Target, Ticket, current
from wakelog.errors import Paused
from wakelog.governance import governor
from wakelog.model.jsontext import JsonObject
from wakelog.recording import failures
from wakelog.recording.arguments import Arguments
from wakelog.recording.context import program
from wakelog.recording.details import close_scope
from wakelog.recording.snapshot import ATOMS, copied, encoded, snapshot


# The user data of a step's two events. A struct is made and encoded faster than a dict.
class _Given(msgspec.Struct, gc=False):
    arguments: JsonObject


class _Returned(msgspec.Struct, gc=False):
    result: Any


class Recorder:
    """Records the calls of one function. Each method's barriers are for the wrapper to pass."""

    gated = False  # Whether `admit` has barriers.

    def __init__(self, target: Target, arguments: Arguments) -> None:
        self._target = target
        self._arguments = arguments
        self._agent = target if target.ref.startswith("agent:") else None

    def start(self, args: tuple[Any, ...], kwargs: JsonObject) -> Call | None:
        """None if this call is not recorded."""
        parent = current.get()
        if parent is None:
            parent = program.call
        if not parent or not (buffer := parent.buffer).recording:
            return None
        if buffer.governed:
            governor.admit(parent, self._target.ref)
        arguments, data = self._arguments, None
        if arguments.captures:
            if args or not arguments.keywords_suffice:
                kwargs = arguments.chosen(arguments.by_name(args, kwargs))
            data = encoded(_Given(copied(kwargs, buffer)), buffer)
        now = time()
        call = Call(parent.run, buffer, self._target, parent, self._agent or parent.agent, now)
        buffer.drafts.append(Draft("call_started", now, call, data))  # Its end checks for room.
        return call

    def admit(self, call: Call) -> Iterable[Barrier]:
        return ()

    def suspended(self, call: Call) -> None:
        """The caller has its context back, though the call goes on."""

    def returned(self, call: Call, result: Any) -> Iterable[Barrier]:
        if not self._arguments.captures_result:
            draft_return(call, None)
        elif type(result) in ATOMS:
            draft_return(call, encoded(_Returned(result), call.buffer))
        else:
            draft_return(call, snapshot({"result": result}, call.buffer))
        return ()

    def raised(self, call: Call, error: BaseException) -> Iterable[Barrier]:
        draft_end(call, error)
        return ()


def draft_return(
    call: Call, data: bytes | None, facts: JsonObject | None = None, ticket: Ticket | None = None
) -> None:
    now = time()
    if call.scope_open:
        close_scope(call, now)
    call.buffer.add(Draft("call_completed", now, call, data, facts, None, ticket))


def draft_end(
    call: Call,
    error: BaseException | None,
    data: bytes | None = None,
    facts: JsonObject | None = None,
    ticket: Ticket | None = None,
) -> None:
    """As in Touba, a failed call has a `failure_detected` and no `call_completed`."""
    if error is None or failures.is_clean_exit(error):
        draft_return(call, data, facts, ticket)
    elif isinstance(error, GeneratorExit | Paused):
        why = "paused" if isinstance(error, Paused) else "abandoned"
        draft_return(call, data, {why: True, **(facts or {})}, ticket)
    else:
        facts = failures.failure_facts(error, call) | (facts or {})
        call.buffer.add(Draft("failure_detected", time(), call, data, facts, None, ticket))


def open_call(
    parent: Call, target: Target, data: JsonObject | None = None, facts: JsonObject | None = None
) -> Call:
    """A call that no decorator makes: a nested scope, a model call or a parallel branch."""
    buffer, now = parent.buffer, time()
    agent = target if target.ref.startswith("agent:") else parent.agent
    call = Call(parent.run, buffer, target, parent, agent, now)
    buffer.add(Draft("call_started", now, call, snapshot(data, buffer) if data else None, facts))
    return call
