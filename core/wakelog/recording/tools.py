"""Tool calls: synced before the body starts, and written before the outcome is handed back."""

import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import msgspec

from wakelog import settings
from wakelog.bus.barrier import Barrier, Waits
from wakelog.bus.drafts import IN_HOOK, Call, Draft, Target, Ticket
from wakelog.errors import OutcomeNotRecorded, StorageError, ToolRefused
from wakelog.evidence import phases
from wakelog.governance import governor
from wakelog.governance.repeats import repeat_facts
from wakelog.model import trace
from wakelog.model.jsontext import JsonObject
from wakelog.otel.context import enter_span_of
from wakelog.recording import failures
from wakelog.recording import run as runs
from wakelog.recording.arguments import Arguments, described
from wakelog.recording.calls import Recorder, draft_end
from wakelog.recording.context import enclosing
from wakelog.recording.notes import ancestry, named, note
from wakelog.recording.pipeline import pipeline_for_stray_tool, some_run_is_open
from wakelog.recording.run import Run
from wakelog.recording.snapshot import copied, encoded, snapshot
from wakelog.recording.toolcall import Contract, ToolCall, cleared
from wakelog.recording.wrappers import Sort

if TYPE_CHECKING:
    from wakelog.governance.guard import Guard


class ToolRecorder(Recorder):
    gated = True

    def __init__(
        self,
        target: Target,
        arguments: Arguments,
        contract: Contract,
        guard: "Guard | None",
        sort: Sort,
    ) -> None:
        super().__init__(target, arguments)
        self._contract = contract
        self._guard = guard
        self._holds_context = "generator" not in sort  # Whose context is its consumer's too.

    def start(self, args: tuple[Any, ...], kwargs: JsonObject) -> Call | None:
        parent = enclosing()
        if parent is IN_HOOK:
            raise ToolRefused(f"{self._target.ref} was called from inside a Wakelog hook")
        values = self._arguments.by_name(args, kwargs)
        scope = self._scope(self._guard, parent, args, kwargs) if self._guard else None
        if parent is not None and not parent.buffer.inherited:
            parent.buffer.raise_if_failed()
            if call := self._start_in(parent, values, scope, lone=False):
                return call
            if parent.run.stop or any(each.stop for each in governor.governors(parent)):
                governor.admit(parent, self._target.ref)  # A straggler of a run that was stopped.
        if parent is None and settings.recording_is_off():
            return None
        pipeline = parent.run.pipeline if parent else pipeline_for_stray_tool()
        facts = {"detached": True} if some_run_is_open() else None
        return self._start_in(Run(pipeline).begin(self._run_name, facts=facts), values, scope, True)

    def admit(self, call: Call) -> Waits:
        assert isinstance(call, ToolCall)
        yield from cleared(call)
        if self._holds_context:
            call.leave_span = enter_span_of(call)
        if call.attempt:
            yield from call.attempt.take()
        else:
            call.dispatched = True

    def suspended(self, call: Call) -> None:
        assert isinstance(call, ToolCall)
        if call.leave_span:
            call.leave_span()
            call.leave_span = None

    def returned(self, call: Call, result: Any) -> Waits:
        try:
            yield from self._end(call, result, None)
        except StorageError as cause:
            error = OutcomeNotRecorded(f"{self._target.ref} ran, but {cause}")
            error.result = result
            raise error from cause

    def raised(self, call: Call, error: BaseException) -> Waits:
        """The caller gets its own error, even if the journal fails now."""
        try:
            yield from self._end(call, None, error)
        except StorageError:
            return

    def _scope(
        self, guard: "Guard", parent: Call | None, args: tuple[Any, ...], kwargs: JsonObject
    ) -> bytes:
        """A refusal is recorded, since a framework may swallow it."""
        try:
            return guard.scope(parent, args, kwargs)
        except ToolRefused as refusal:
            if parent and parent.buffer.recording:
                facts = {
                    "phase": "admission",
                    "status": "refused",
                    "runtime_error_code": refusal.code,
                }
                tool = {"tool_ref": named(parent, self._target.ref)}
                note(parent, "tool_execution_status", tool | facts)
            raise

    def _start_in(
        self, parent: Call, values: JsonObject, scope: bytes | None, lone: bool
    ) -> Call | None:
        """None if the run has ended."""
        buffer, run = parent.buffer, parent.run
        call = ToolCall(run, buffer, self._target, parent, parent.agent, time.time(), lone=lone)
        call.read_only, is_guarded, is_in_job = self._contract.read_only, bool(scope), False
        for each in ancestry(parent):
            if isinstance(each, ToolCall):
                call.read_only |= each.reads_back
                is_guarded |= each.attempt is not None
            elif each.governor and each.governor.terms.job:
                is_in_job = True
        data: JsonObject = {}
        if self._arguments.declared.issuperset(values):  # Names in the source are identities.
            parameters = described(values, buffer.pseudonyms, run.pipeline.chain.sites.name)
            facts = repeat_facts(call, parameters)
            facts["parameters"] = parameters
        else:
            parameters = described(values, buffer.pseudonyms)
            facts = repeat_facts(call, parameters)
            data["parameters"] = msgspec.to_builtins(parameters)
        if self._arguments.captures:
            data["arguments"] = copied(self._arguments.chosen(values), buffer)
        if call.read_only:
            facts["read_only"] = True
        if evidence := phases.of_tool_call(call, self._contract, is_in_job):
            data["evidence"] = evidence
        ticket = None
        if self._guard and scope:
            call.attempt = self._guard.attempt(call, scope)
            facts["effect_id"], ticket = call.attempt.effect_id, call.attempt.ticket
        text = encoded(data, buffer) if data else None
        with run.lock:
            if not run.open:
                return None
            if not (call.read_only or is_guarded):
                run.repeatable_effects += 1
            draft = Draft("call_started", call.started_at, call, text, facts, None, ticket)
            buffer.drafts.append(draft)
            if call.attempt:
                buffer.writer.attempts.add(call.attempt)
        return call

    @property
    def _run_name(self) -> str:
        return trace.short_name(self._target.ref)

    def _end(self, call: Call, result: Any, error: BaseException | None) -> Iterable[Barrier]:
        assert isinstance(call, ToolCall) and call.parent
        if not isinstance(error, GeneratorExit):  # Which may come in any context.
            self.suspended(call)
        if call.buffer.inherited:
            return
        facts: JsonObject = {}
        data = {"result": result} if error is None and self._arguments.captures_result else {}
        if error is not None:
            facts["effect_state"] = "unknown" if call.dispatched else "not_dispatched"
        ticket = call.attempt.release(error, facts) if call.attempt else None
        if call.observed is not None:
            data["evidence"] = phases.of_outcome(call, result, error)
        text = snapshot(data, call.buffer) if data else None
        try:
            with call.run.lock:
                if in_time := call.run.open:
                    draft_end(call, error, text, facts, ticket)
            if not in_time:
                yield from self._late(call, error, data, facts, ticket)
            elif call.buffer.error is not None and not call.dispatched:  # The store just failed.
                if call.lone:
                    runs.draft_end(call.parent, error)
            elif call.lone:
                yield from runs.end(call.parent, error)
            else:
                yield (barrier := Barrier(call.buffer, sync=False))
                if barrier.error is not None:
                    raise barrier.error
        finally:
            call.buffer.writer.attempts.discard(call.attempt)
            call.attempt = None

    def _late(
        self,
        call: Call,
        error: BaseException | None,
        data: JsonObject,
        facts: JsonObject,
        ticket: Ticket | None,
    ) -> Waits:
        """The tool outlived its run, whose trace is closed. Its outcome gets a run of its own."""
        if isinstance(error, GeneratorExit) and ticket is None:
            return
        origin = {"detached": True, "outlived_run_id": call.run.id}
        root = Run(call.run.pipeline).begin(self._run_name, facts=origin, despite_quota=True)
        facts |= {
            "tool_ref": named(call, self._target.ref),
            "phase": "post_validation" if error is None else "dispatch",
            "status": "accepted" if error is None else "refused",
            "call_started_event_id": f"{trace.id_prefix('event', call.buffer.run)}{call.ordinal}",
        }
        if error is not None:
            facts["runtime_error_code"] = failures.failure_facts(error, root)["runtime_error_code"]
        root.buffer.has_tickets = True
        note(root, "tool_execution_status", facts, data, ticket)
        yield from runs.end(root, error)
