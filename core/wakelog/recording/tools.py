"""Tool calls: synced before the body starts, and written before the outcome is handed back."""

import time
from collections.abc import Iterable
from typing import Any

from wakelog import settings
from wakelog.bus.barrier import Barrier, Waits
from wakelog.bus.drafts import IN_HOOK, Call, Draft
from wakelog.errors import OutcomeNotRecorded, StorageError, ToolRefused
from wakelog.model import trace
from wakelog.model.jsontext import JsonObject
from wakelog.recording import failures
from wakelog.recording import run as runs
from wakelog.recording.arguments import described
from wakelog.recording.calls import Recorder, draft_failure
from wakelog.recording.context import enclosing
from wakelog.recording.pipeline import pipeline_for_stray_tool, some_run_is_open
from wakelog.recording.run import Run
from wakelog.recording.snapshot import copied, encoded, snapshot


class _LoneCall(Call):
    """A tool call outside any run. It is all that its own run holds."""


class ToolRecorder(Recorder):
    gated = True

    def start(self, args: tuple[Any, ...], kwargs: JsonObject) -> Call | None:
        parent = enclosing()
        if parent is IN_HOOK:
            raise ToolRefused(f"{self._target.ref} was called from inside a Wakelog hook")
        named = self._arguments.by_name(args, kwargs)
        if parent is not None and not parent.buffer.inherited:
            parent.buffer.raise_if_failed()
            if call := self._start_in(parent, named, Call):
                return call
        if parent is None and settings.recording_is_off():
            return None
        pipeline = parent.run.pipeline if parent else pipeline_for_stray_tool()
        facts = {"detached": True} if some_run_is_open() else None
        root = Run(pipeline).begin(self._run_name, facts=facts)
        return self._start_in(root, named, _LoneCall)

    def admit(self, call: Call) -> Waits:
        try:
            call.run.pipeline.quota.check()
        except StorageError as error:
            call.buffer.fail(error)
        else:
            yield Barrier(call.buffer, sync=True)
        call.buffer.raise_if_failed()
        call.dispatched = True

    def returned(self, call: Call, result: Any) -> Waits:
        if call.buffer.inherited:
            return
        with call.run.lock:
            if in_time := call.run.open:
                super().returned(call, result)
        try:
            yield from self._keep_outcome(call, None) if in_time else self._late(call, result, None)
        except StorageError as cause:
            error = OutcomeNotRecorded(f"{self._target.ref} ran, but {cause}")
            error.result = result
            raise error from cause

    def raised(self, call: Call, error: BaseException) -> Waits:
        """The caller gets its own error, even if the journal fails now."""
        if call.buffer.inherited:
            return
        facts = {"effect_state": "unknown" if call.dispatched else "not_dispatched"}
        with call.run.lock:
            if in_time := call.run.open:
                draft_failure(call, error, facts)
        try:
            if call.buffer.error is not None and not call.dispatched:  # The store just failed.
                if isinstance(call, _LoneCall) and call.parent:
                    runs.draft_end(call.parent, error)
            elif in_time:
                yield from self._keep_outcome(call, error)
            elif not isinstance(error, GeneratorExit):
                yield from self._late(call, None, error)
        except StorageError:
            return

    def _start_in(self, parent: Call, named: JsonObject, kind: type[Call]) -> Call | None:
        """None if the run has ended."""
        buffer = parent.buffer
        data: JsonObject = {"parameters": described(named, buffer)}
        if self._arguments.captures:
            data["arguments"] = copied(self._arguments.chosen(named), buffer)
        text, now = encoded(data, buffer), time.time()
        call = kind(parent.run, buffer, self._target, parent, parent.agent, now)
        with parent.run.lock:
            if not parent.run.open:
                return None
            buffer.drafts.append(Draft("call_started", now, call, text))
        return call

    @property
    def _run_name(self) -> str:
        return trace.short_name(self._target.ref)

    def _keep_outcome(self, call: Call, error: BaseException | None) -> Iterable[Barrier]:
        if isinstance(call, _LoneCall) and call.parent:
            yield from runs.end(call.parent, error)
            return
        yield (barrier := Barrier(call.buffer, sync=False))
        if barrier.error is not None:
            raise barrier.error

    def _late(self, call: Call, result: Any, error: BaseException | None) -> Waits:
        """The tool outlived its run, whose trace is closed. Its outcome gets a run of its own."""
        origin = {"detached": True, "outlived_run_id": call.run.id}
        root = Run(call.run.pipeline).begin(self._run_name, facts=origin, despite_quota=True)
        facts = {
            "tool_ref": call.run.pipeline.chain.sites.name(self._target.ref),
            "phase": "post_validation" if error is None else "dispatch",
            "status": "accepted" if error is None else "refused",
            "call_started_event_id": f"{trace.id_prefix('event', call.buffer.run)}{call.ordinal}",
        }
        data = None
        if error is not None:
            facts["runtime_error_code"] = failures.failure_facts(error, root)["runtime_error_code"]
        elif self._arguments.captures_result:
            data = snapshot({"result": result}, root.buffer)
        root.buffer.add(Draft("tool_execution_status", time.time(), root, data, facts))
        yield from runs.end(root, error)
