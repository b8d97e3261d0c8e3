"""Drafts the start and the end of a call. Steps and agents need nothing more."""

from collections.abc import Iterable
from time import time
from typing import Any

from wakelog.bus.barrier import Barrier
from wakelog.bus.drafts import Call, Draft, Target, current
from wakelog.model.jsontext import JsonObject
from wakelog.recording import failures
from wakelog.recording.arguments import Arguments
from wakelog.recording.context import program
from wakelog.recording.details import close_scope
from wakelog.recording.snapshot import ATOMS, copied, encoded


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
        arguments, data = self._arguments, None
        if arguments.captures:
            if args or not arguments.keywords_suffice:
                kwargs = arguments.chosen(arguments.by_name(args, kwargs))
            data = encoded({"arguments": copied(kwargs, buffer)}, buffer)
        now = time()
        call = Call(parent.run, buffer, self._target, parent, self._agent or parent.agent, now)
        buffer.drafts.append(Draft("call_started", now, call, data))  # Its end checks for room.
        return call

    def admit(self, call: Call) -> Iterable[Barrier]:
        return ()

    def returned(self, call: Call, result: Any) -> Iterable[Barrier]:
        buffer, data = call.buffer, None
        if self._arguments.captures_result:
            members = {"result": result}
            data = encoded(members if type(result) in ATOMS else copied(members, buffer), buffer)
        draft_return(call, data)
        return ()

    def raised(self, call: Call, error: BaseException) -> Iterable[Barrier]:
        draft_failure(call, error)
        return ()


def draft_return(call: Call, data: bytes | None, facts: JsonObject | None = None) -> None:
    now = time()
    if call.scope_open:
        close_scope(call, now)
    call.buffer.add(Draft("call_completed", now, call, data, facts))


def draft_failure(call: Call, error: BaseException, facts: JsonObject | None = None) -> None:
    """As in Touba, a failed call has a `failure_detected` and no `call_completed`."""
    if isinstance(error, GeneratorExit):
        draft_return(call, None, {"abandoned": True, **(facts or {})})
    elif failures.is_clean_exit(error):
        draft_return(call, None, facts)
    else:
        facts = failures.failure_facts(error, call) | (facts or {})
        call.buffer.add(Draft("failure_detected", time(), call, None, facts))
