"""People in the loop: approvals and questions, which may pause the run, and messages."""

import copy
import time
from typing import Any, NoReturn

from wakelog.bus.barrier import Barrier
from wakelog.bus.drafts import Call, Ticket
from wakelog.errors import Paused, PauseRefused, Rejected, SettingsError
from wakelog.governance import governor
from wakelog.journal import approvals
from wakelog.journal.store import Claim
from wakelog.model.jsontext import JsonObject
from wakelog.recording.context import enclosing, recording_call
from wakelog.recording.notes import ancestry, memory_of, named, note, who
from wakelog.recording.snapshot import pseudonym_of
from wakelog.recording.toolcall import ToolCall


def approval(
    name: str, subject: Any = None, *, capture: bool = False, expires: float | None = None
) -> None:
    """Return only if a person has approved this very `subject`. Else raise `Paused` or `Rejected`.

    With `capture`, the subject is recorded for the approver to see. `expires` is in seconds.
    """
    call = _pausable_call()
    run, name = call.run, named(call, name)
    if (pseudonym := pseudonym_of(subject, call.buffer.pseudonyms)) is None:
        raise SettingsError("the subject of an approval must be a value that JSON can hold")
    ref = f"approval:{name}/{pseudonym}/{run.count(f'approval:{name}/{pseudonym}')}"
    facts = {"approval_ref": ref, "mode": "required_approval", **who(call)}
    known = approvals.fetch(run.pipeline.store, run.id, ref)
    if known is None or known.outcome is None:
        note(call, "human_approval_requested", facts, {"subject": subject} if capture else None)
        request = approvals.Approval(name, None if expires is None else time.time() + expires)
        ticket = Ticket(Claim(approvals.entry_name(run.id, ref), None, request.text))
        _pause(call, "human_approval", name, facts, {}, ticket)
    decision = {"approval_ref": ref, "decision": known.outcome}
    note(call, "human_approval_decided", decision, {"decided_by": known.decided_by})
    if known.outcome != "approved":
        note(call, code := f"human_approval_{known.outcome}", decision)
        raise Rejected(f"the approval {name} is {known.outcome}", code)
    note(call, "human_approval_resumed", decision)


def ask(name: str, prompt: str = "") -> Any:
    """The answer that the host gave under `name`, or else a pause. Neither text is stored."""
    call = _pausable_call()
    facts = {"interaction_ref": f"interaction:{named(call, name)}", "mode": "ask", **who(call)}
    note(call, "user_interaction_requested", facts)
    if name not in call.run.answers:
        _pause(call, "user_interaction", named(call, name), facts, {"prompt": prompt}, None)
    note(call, "user_interaction_answered", facts)
    return call.run.answers[name]


def show(text: str) -> None:
    """Print a message for a person, and add it to `run.messages`. It is not stored."""
    print(text)
    if call := recording_call():
        ref = f"interaction:show/{call.run.count('show')}"
        note(call, "user_interaction_shown", {"interaction_ref": ref, "mode": "show", **who(call)})
        messages_of(call).append({"interaction_ref": ref, "text": str(text)})


def messages_of(call: Call) -> list[JsonObject]:
    """A parallel branch keeps its own until the join, so that their order is always the same."""
    messages: list[JsonObject] = memory_of(call, "branch:").get("messages", call.run.messages)
    return messages


def _pausable_call() -> Call:
    if call := enclosing():
        call.buffer.raise_if_failed()
        if call.buffer.recording:
            return call
    raise PauseRefused("only a run that is being recorded can wait for a person", "NoRun")


def _pause(
    call: Call, kind: str, name: str, facts: JsonObject, shown: JsonObject, ticket: Ticket | None
) -> NoReturn:
    run, is_approval = call.run, ticket is not None
    with run.lock:
        if run.stop is not None and not isinstance(run.stop, Paused):
            raise copy.copy(run.stop)
        _refuse_unless_safe(call, facts)
        call.buffer.has_tickets = call.buffer.governed = True
        note(call, f"{kind}_paused", facts, None, ticket)
        problem = f"run {run.id} waits for the {'approval' if is_approval else 'answer'} {name}"
        pause = Paused(problem, Paused.code if is_approval else "user_input_pending")
        pause.run_id, pause.name = run.id, name
        ref = facts["approval_ref" if is_approval else "interaction_ref"]
        run.pending.append({"interaction_ref": ref, "mode": facts["mode"], "name": name, **shown})
        run.stop = run.stop or copy.copy(pause)
    Barrier(call.buffer, sync=True).wait()
    call.buffer.raise_if_failed()
    raise pause


def _refuse_unless_safe(call: Call, facts: JsonObject) -> None:
    """A resumed program starts from the top. Inside a guarded tool, a pause would leave doubt."""
    count = call.run.repeatable_effects
    if any(each.terms.restores_state for each in governor.governors(call)):
        count = 0
    count += sum(isinstance(each, ToolCall) and bool(each.attempt) for each in ancestry(call))
    if count:
        why = {"reason": "external_effect_not_resumable", "runtime_error_code": PauseRefused.code}
        note(
            call, "human_approval_pause_refused", facts | why | {"external_tool_dispatches": count}
        )
        problem = f"a resume would repeat {count} tool call(s)"
        advice = "give each an idempotency_key or read_only=True, and pause outside them"
        raise PauseRefused(f"{problem}; {advice}")
