"""A tool's call is synced before its body starts, and its outcome is written before it returns."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from wakelog.base.errors import OutcomeNotRecorded, Paused, StorageError, ToolRefused
from wakelog.base.interrupts import interrupt_in, raise_if_interrupt
from wakelog.base.suspension import SUSPENDED
from wakelog.bus.barrier import Barrier, Wait, Waits
from wakelog.bus.drafts import Target, Ticket
from wakelog.bus.errands import errand
from wakelog.config import settings
from wakelog.format import kinds
from wakelog.format.jsontext import JsonObject
from wakelog.format.payloads import ToolEnding, ToolStarted, ToolStatus
from wakelog.journal.effects import Outcome
from wakelog.redaction.echoes import Echoes
from wakelog.runtime import evidence, failures, parameters, rerunning, runs, stragglers
from wakelog.runtime.arguments import Arguments, Bound
from wakelog.runtime.attempts import Attempt
from wakelog.runtime.calls import Call, enclosing, start_call
from wakelog.runtime.effect_keys import Scope
from wakelog.runtime.guard import Guard
from wakelog.runtime.lifecycle import GatedCall
from wakelog.runtime.terms import Contract


@dataclass(frozen=True)
class Tool:
    """All that was declared of a function with effects."""

    target: Target
    arguments: Arguments
    contract: Contract
    guard: Guard | None = None
    is_generator: bool = False
    function: object = None  # A rerun reads the type of the result from it.

    def call(self, args: tuple[Any, ...], kwargs: JsonObject) -> ToolCall:
        bound = Bound(args, kwargs, self.arguments.by_name(args, kwargs))
        if rerunning.open_reruns and (rerun := rerunning.current()):
            return rerun.tool_call(self, bound)
        return ToolCall(self, bound)


class ToolCall(GatedCall):
    """Nothing happens until the call is admitted. Set `result` before it is finished."""

    result: Any = msgspec.UNSET
    tool_call_id: str | None = None  # The id of a model's request for this call.
    _has_returned = False
    _is_repeat = False
    _echoes: Echoes | None = None

    def __init__(self, tool: Tool, bound: Bound | None) -> None:
        """`bound` is None if the arguments are unknown, as a remote program may leave them."""
        self._tool = tool
        self._bound = bound
        self.shares_context = tool.is_generator

    def returned(self, result: Any) -> Iterable[Wait]:
        self.result, self._has_returned = result, True
        return self.leaving(None)

    def is_repeat(self, parent: Call) -> bool:
        """Say whether the effect is applied already. If so, this call's body will never run."""
        if (guard := self._tool.guard) and self._bound:
            self._is_repeat = guard.is_applied(parent, self._bound)
        return self._is_repeat

    def start(self) -> Waits:
        tool, bound, parent = self._tool, self._bound, enclosing()
        if parent is SUSPENDED:
            raise ToolRefused(f"{tool.target.ref} was called from inside a Wakelog hook")
        scope = tool.guard.scope(parent, bound) if tool.guard and bound else None
        while parent is not None or not settings.recording_is_off():
            if parent is None or not parent.run.takes_nested_blocks:
                parent = self.own_run = yield from stragglers.run_for_call(tool.target.ref, parent)
                parent.run.recorder.adopt(parent.run)
            parent.run.buffer.raise_if_failed()
            attempt = (yield from self._prepare(parent, scope)) if scope else None
            if self._start_inside(parent, attempt):
                return
            parent = enclosing() or parent

    def _prepare(self, parent: Call, scope: Scope) -> Generator[Wait, None, Attempt]:
        guard, run = self._tool.guard, parent.run
        assert guard and self._bound
        try:
            standing = yield from errand(guard.standing, scope, run)
        except StorageError as error:
            raise_if_interrupt(error)
            run.buffer.fail(error)
            raise
        return Attempt(guard, standing, self._bound, run, is_repeat=self._is_repeat)

    def _start_inside(self, parent: Call, attempt: Attempt | None) -> bool:
        """Draft the call's first event. Return False if the run has ended."""
        tool, run, inherited = self._tool, parent.run, parent.inherited
        facts = ToolStarted(read_only=tool.contract.read_only or inherited.read_only)
        data = parameters.describe(parent, tool.target, tool.arguments, self._bound, facts)
        if tool.arguments.captures_result and "arguments" in data:
            self._echoes = parameters.echoes_of(data["arguments"], run)
        if declared := evidence.of_tool_call(parent, tool.contract):
            data["evidence"] = declared
        if run.requested_tools and self._bound and not self.tool_call_id:
            self.tool_call_id = run.requested_tools.take(tool.target.ref, self._bound.named)
        if self.tool_call_id:
            data["tool_call_id"] = self.tool_call_id
        text, ticket = run.buffer.encoded(data) if data else None, None
        with run.lock:
            if run.root is None:
                return False
            if attempt:
                self.attempt, facts.effect_id, ticket = attempt, attempt.effect_id, attempt.ticket
                attempt.watch(self)
            elif not (facts.read_only or inherited.guarded_depth):
                run.repeatable_effects += 1
            call = start_call(Call, parent, tool.target, text, facts, ticket, self.started_at, self)
        if declared:
            call.observed = evidence.bound_checkpoint(parent)
        if attempt:
            call.inherited = replace(inherited, guarded_depth=inherited.guarded_depth + 1)
        return True

    def finish(self, call: Call, error: BaseException | None) -> Waits:
        """If the journal fails now, a body that raised still hands its own error to the caller."""
        has_returned = self._has_returned or failures.is_return(error)
        failure, buffer = None if has_returned else error, call.run.buffer
        if (read := failures.result_readers.get(type(self.result))) and self.dispatched:
            failure = failure or read(self.result)
        if not call.has_ended:
            if self.attempt and self.dispatched and failure is None:
                failure = yield from self.attempt.doubt_after_answer(call)
            self._draft_outcome(call, failure)
        if self.attempt:
            self.attempt.close()
        try:
            if buffer.error is not None and not self.dispatched:  # The store has just failed.
                if self.own_run:
                    runs.draft_terminal(self.own_run, failure)
            elif self.own_run:
                yield from runs.end(self.own_run, failure)
            else:
                barrier = Barrier(buffer, sync=False)
                yield barrier
                if barrier.error is not None:
                    raise barrier.error
        except StorageError as cause:
            if error is None:
                lost = OutcomeNotRecorded(f"{call.target.ref} ran, but {cause}")
                lost.result, self.call = self.result, None
                raise lost from cause
        self.call = None

    def _draft_outcome(self, call: Call, error: BaseException | None) -> None:
        ending, data, ticket, run = ToolEnding(), dict[str, Any](), None, call.run
        if error is not None:
            ending.effect_state = self._outcome(error) or "not_dispatched"
        elif self._tool.arguments.captures_result and self.result is not msgspec.UNSET:
            data["result"] = self.result
            if self._echoes:
                data["result"] = parameters.without_echoes(self.result, self._echoes, run)
        if call.observed is not None:
            data["evidence"] = evidence.of_outcome(call, self.result, error)
        if self.attempt:
            is_at_rest = error is not None and failures.is_pause_at_rest(error)
            ticket = self.attempt.release(ending, self._outcome(error), is_at_rest=is_at_rest)
        text = run.buffer.snapshot(data) if data else None
        with run.lock:
            if is_in_time := run.root is not None:
                call.end(error, text, ending, ticket, self.ended_at)
        if not is_in_time and (ticket or not isinstance(error, GeneratorExit)):
            self._draft_late_outcome(call, error, data, ending, ticket)
        if error is not None and failures.says_nothing_was_done(error):
            vars(error)["has_left_its_tool"] = True

    def _outcome(self, error: BaseException | None) -> Outcome | None:
        """Say what the body has done, or return None if it never ran."""
        if not self.dispatched:
            return None
        if error is None:
            return "applied"
        guard = self._tool.guard
        says_so = failures.says_nothing_was_done(error)
        is_declared = guard and isinstance(error, guard.not_applied) and not interrupt_in(error)
        if guard and failures.is_pause(error):  # `Paused` stands for a framework's pause too.
            is_declared = is_declared or issubclass(Paused, guard.not_applied)
        return "not_applied" if says_so or is_declared else "unknown"

    def _draft_late_outcome(
        self,
        call: Call,
        error: BaseException | None,
        data: JsonObject,
        ending: ToolEnding,
        ticket: Ticket | None,
    ) -> None:
        """The tool has outlived its run, whose trace is closed, so its outcome gets a new run."""
        status = ToolStatus(
            tool_ref=call.scrubbed(call.target.ref),
            phase="post_validation" if error is None else "dispatch",
            status="accepted" if error is None else "refused",
            call_started_event_id=call.event_id,
            runtime_error_code=None if error is None else failures.code_of(error, call.run),
            effect_id=ending.effect_id,
            effect_state=ending.effect_state,
            result_origin=ending.result_origin,
        )
        root = stragglers.run_for_outcome(call)
        root.note(kinds.TOOL_EXECUTION_STATUS, status, data, ticket)
        self.own_run, call.has_ended = root, True
        root.run.recorder.adopt(root.run)
