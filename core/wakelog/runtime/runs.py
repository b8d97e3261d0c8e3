"""A run's life in one process: it opens a segment, ends it once, and reports a failed journal."""

import logging
import time
import uuid
from typing import NamedTuple

from msgspec.structs import replace

from wakelog.base.errors import Cancelled, Paused, Stop
from wakelog.base.forking import notice_fork
from wakelog.bus.barrier import Barrier, Waits
from wakelog.bus.buffer import Buffer
from wakelog.bus.drafts import Draft
from wakelog.config.settings import DetailLevel
from wakelog.format import kinds, trace
from wakelog.format.jsontext import JsonObject
from wakelog.format.payloads import Ending, RunCompleted, RunStarted
from wakelog.journal.keys import Keys
from wakelog.runtime import children, failures, labels, limits, otel, segments
from wakelog.runtime.blocks import BlockCall, open_tenants
from wakelog.runtime.calls import Inherited
from wakelog.runtime.carrying import carry_into_threads
from wakelog.runtime.history import History
from wakelog.runtime.recorder import Recorder
from wakelog.runtime.run_state import RunState
from wakelog.runtime.targets import target
from wakelog.runtime.terms import NO_TERMS, Handoff, Terms

_log = logging.getLogger("wakelog")


def new_run_id() -> str:
    return f"run-{uuid.uuid4()}"


class Opening(NamedTuple):
    """What a run must learn from the store before it starts."""

    recorder: Recorder
    keys: Keys
    resumption: segments.Resumption | None = None


def look_up(recorder: Recorder, terms: Terms = NO_TERMS, *, despite_quota: bool = False) -> Opening:
    """Read the store. This may block, but leaves nothing to undo."""
    notice_fork()
    carry_into_threads()
    children.carry_into_children()
    keys = recorder.journal_keys()
    if not despite_quota:
        recorder.quota.check()
    if terms.resume is None:
        return Opening(recorder, keys)
    return Opening(recorder, keys, segments.resumption(recorder, terms.resume, terms, keys))


def begin(
    recorder: Recorder,
    name: str | None,
    terms: Terms = NO_TERMS,
    origin: RunStarted | None = None,
    *,
    detail: DetailLevel | None = None,
    despite_quota: bool = False,
) -> BlockCall:
    """Look up, draft and adopt a run at once, and return the call of the run's own block."""
    opening = look_up(recorder, terms, despite_quota=despite_quota)
    root = drafted(opening, name, terms, origin, detail=detail)
    recorder.adopt(root.run)
    return root


def drafted(
    opening: Opening,
    name: str | None,
    terms: Terms = NO_TERMS,
    origin: RunStarted | None = None,
    *,
    detail: DetailLevel | None = None,
) -> BlockCall:
    """Draft the start of a run, which leaves no trace unless its recorder then adopts it.

    `origin` holds what the start says of how the run came about.
    """
    recorder, keys, resumption = opening
    now, settings, facts = time.time(), recorder.settings, origin or RunStarted()
    started_at = trace.timestamp(int(now * 1000))
    if resumption is None:
        identity = _identity(recorder, name, detail or settings.pure_function_detail)
        segment, history = segments.first_segment(identity, started_at), History()
        pseudonyms = keys.pseudonyms(segment.run_id, settings.pseudonym_key)
    else:
        segment, facts.resumed_from, pseudonyms, history = resumption
        segment, facts.air_digest = (
            replace(segment, started_at=started_at),
            recorder.program().digest,
        )
        terms = labels.resumed(terms, segment.run_id, history.first_start or facts, keys, facts)
    run = RunState(recorder, Buffer(recorder.writer, segment, pseudonyms), keys, history)
    return _start(run, terms, facts, now)


def _identity(recorder: Recorder, name: str | None, detail: DetailLevel) -> JsonObject:
    program = recorder.program()
    entry_ref = f"function:{program.module}/{'main' if name is None else name}"
    identity = {
        "run_id": new_run_id(),
        "air_schema_version": trace.AIR_SCHEMA_VERSION,
        "air_digest": program.digest,
        "module_ref": f"module:{program.module}",
        "entry_ref": recorder.scrubber.name(entry_ref),
    }
    if detail == "calls":
        identity["pure_function_detail"] = "calls"
    return identity


def _start(run: RunState, terms: Terms, facts: RunStarted, now: float) -> BlockCall:
    recorder, buffer, policies = run.recorder, run.buffer, run.recorder.policy_facts
    entry = target(buffer.header["entry_ref"])
    handoff = terms.handoff or Handoff()
    if children.parent and handoff is children.parent.handoff:
        run.killed_with += children.parent.run_ids
        if children.parent.is_stopped:
            run.stop = Cancelled(f"the parent's run {handoff.run_id} was stopped", "cancelled")
    run.otel = otel.start_facts(run, recorder.service_name, handoff.traceparent)
    facts = replace(
        facts,
        entry_ref=entry.ref,
        filters=[plugin.name for plugin in recorder.filters.of_level(run.detail_level)],
        policies=policies.policies,
        policy_versions=policies.policy_versions,
        pinned_digest=policies.pinned_digest,
        pseudonym_check=run.pseudonyms.check,
        otel=run.otel,
        handed_off_by=handoff.run_id and run.scrub_name(handoff.run_id),
    )
    data = labels.describe(terms, run, facts)
    root = BlockCall(entry, None, None, now, run=run, inherited=Inherited())
    buffer.drafts.append(Draft("start", now, root, buffer.snapshot(data) if data else None, facts))
    root.impose(terms)
    if facts.remote:  # No thread of this process can have strayed from that program's run.
        open_tenants.discard(root.inherited)
    run.root = root
    return root


def await_start(root: BlockCall) -> Waits:
    """Wait until the start is written. A run that cannot be written does not start."""
    buffer = root.run.buffer
    yield Barrier(buffer, sync=False)
    if buffer.error and buffer.error.code == "TraceRunNotOwned" and buffer.segment.number:
        raise segments.held_elsewhere(root.run.id)  # Another process resumed it first.
    buffer.raise_if_failed()


def cause_of_end(root: BlockCall, error: BaseException | None) -> BaseException | None:
    """Return what decides how a run ends, if its block is left with `error`."""
    run = root.run
    if error is not None and failures.is_clean_exit(error):
        error = None
    pause = Paused("a framework waits for a person") if run.framework_pauses else None
    if error is not None and failures.is_pause(error) and not isinstance(error, Paused):
        error = Paused("a framework waits for a person")
    return run.buffer.error or root.stop or error or pause


def draft_terminal(root: BlockCall, error: BaseException | None) -> None:
    """Close the run to new calls, and draft its last events. Only the first call has an effect."""
    run = root.run
    _close(run)
    if root.has_ended:
        return
    for end_stream in list(run.unfinished):
        end_stream()
    root.lift_terms()
    cause = cause_of_end(root, error)
    if cause is None or isinstance(cause, Paused):
        root.close_scope()
    else:
        failure = Ending(failure_mode="run")
        failures.describe(cause, failure, root.target, run)
        root.note(kinds.FAILURE_DETECTED, failure, None, run.with_message(cause, failure))
    if isinstance(cause, Cancelled):
        root.note(kinds.RUN_CANCELLED, limits.cause_of(cause.code, run.kill_scope or "runtime"))
    run.ending = _ending(cause, run)
    terminal = Draft("return", time.time(), root, None, run.ending)
    root.has_ended = True
    run.buffer.drafts.append(terminal)


def end(root: BlockCall, error: BaseException | None) -> Waits:
    """End the run, synced. A storage failure is raised unless another error is on its way."""
    buffer = root.run.buffer
    if buffer.is_from_parent_process:
        return
    draft_terminal(root, error)
    yield Barrier(buffer, sync=True)
    if error is None or isinstance(error, Paused) or failures.is_clean_exit(error):
        buffer.raise_if_failed()
    elif buffer.error is not None and error.__cause__ is not buffer.error:
        _log.warning("run %s was not wholly recorded: %s", root.run.id, buffer.error)


def abandon(root: BlockCall, error_code: str) -> Waits:
    """Give up a run whose program has vanished. It reads as interrupted, and has no terminal."""
    buffer = root.run.buffer
    if _close(root.run):
        root.has_ended = True
        root.lift_terms()
        failure = Ending(failure_family="handler", runtime_error_code=error_code)
        buffer.abandon(Draft("note", time.time(), root, None, failure, kind=kinds.FAILURE_DETECTED))
        yield Barrier(buffer, sync=True)


def _close(run: RunState) -> bool:
    """Return whether the run was open until now."""
    with run.lock:
        was_open, run.root, run.buffer.is_recording = run.is_open, None, False
    run.recorder.forget(run)
    return was_open


def _ending(cause: BaseException | None, run: RunState) -> RunCompleted:
    if cause is None:
        return RunCompleted("success", "completed")
    if isinstance(cause, Stop):
        return RunCompleted(cause.status, cause.code)
    if failures.is_cancellation(cause):
        return RunCompleted("cancelled", "cancelled")
    return RunCompleted("failure", failures.code_of(cause, run))
