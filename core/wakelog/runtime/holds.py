"""Holds: approvals that keep one tool call waiting, while the rest of its run goes on.

A hold comes before its call is admitted, so a call that waits for a person holds no effect's key.
"""

import time
from typing import Any

from wakelog.base.errors import Rejected, Stop
from wakelog.bus.barrier import Barrier
from wakelog.bus.drafts import Ticket
from wakelog.format import kinds
from wakelog.format.payloads import Interaction
from wakelog.journal import approvals, entries, killswitch
from wakelog.journal.store import Claim
from wakelog.runtime.calls import Call
from wakelog.runtime.limits import check_limits

EXPIRES_SECONDS = 600.0

_KIND_OF_OUTCOME = {
    "approved": kinds.HUMAN_APPROVAL_RESUMED,
    "rejected": kinds.HUMAN_APPROVAL_REJECTED,
    "expired": kinds.HUMAN_APPROVAL_EXPIRED,
    "cancelled": kinds.HUMAN_APPROVAL_CANCELLED,
}


class Hold:
    """Making a hold asks for the approval, and blocks until the request is synced."""

    def __init__(self, caller: Call, tool_ref: str, subject: Any, expires: float) -> None:
        """`subject` is recorded, scrubbed, for the approver to see. `expires` is in seconds."""
        self._caller, self._run, self._tool_ref = caller, caller.run, tool_ref
        self._run.buffer.raise_if_failed()
        check_limits(caller, tool_ref, charge=False)
        name = caller.scrubbed(tool_ref).removeprefix("tool:")
        self.ref = f"approval:{name}/{self._run.count('holds')}"
        self._entry = approvals.entry_name(self._run.id, self.ref)
        self._request = approvals.Approval(name, time.time() + expires)
        self._is_open = True
        facts = Interaction(self.ref, mode="required_approval", **caller.as_caller())
        facts.tool_ref = caller.scrubbed(tool_ref)
        caller.note(kinds.HUMAN_APPROVAL_REQUESTED, facts, {"subject": subject})
        ticket = Ticket(Claim(self._entry, None, self._request.text))
        caller.note(kinds.HUMAN_APPROVAL_PAUSED, facts, None, ticket)
        Barrier(self._run.buffer, sync=True).wait()
        self._run.buffer.raise_if_failed()

    def is_approved(self) -> bool:
        """Return False while it is pending. Raise `Rejected`, or whatever has stopped the run."""
        self._check_stops()
        held = entries.fetch(self._run.store, self._entry)
        if held == self._request.text:
            if self._request.outcome is None:
                return False
            held = self._withdrawn()  # A decision that comes at the last moment still counts.
        answer = approvals.decode(held) if held else self._request
        outcome = answer.decision or "expired"
        self._close(outcome, answer.decided_by)
        if outcome != "approved":
            problem = f"the approval {self._request.name} is {outcome}"
            raise Rejected(problem, _KIND_OF_OUTCOME[outcome])
        return True

    def cancel(self) -> None:
        """Take the request back, since nobody waits for its answer any more."""
        if self._is_open:
            self._close("cancelled", None)
            self._withdrawn()

    def _check_stops(self) -> None:
        """A run that only waits makes no commit, which would have read the kill switch."""
        run = self._run
        if switch := entries.fetch(run.store, entries.KILL_SWITCH):
            run.kill_scope = run.kill_scope or killswitch.scope_for(run.killed_with, switch)
        try:
            check_limits(self._caller, self._tool_ref, charge=False)
        except Stop:
            self.cancel()
            raise

    def _withdrawn(self) -> bytes | None:
        """Remove the request unless it has been decided, and return the decision if it has."""
        return entries.swap(self._run.store, self._entry, self._request.text, None)

    def _close(self, outcome: str, decided_by: str | None) -> None:
        self._is_open = False
        decision = Interaction(self.ref, decision=outcome)
        self._caller.note(kinds.HUMAN_APPROVAL_DECIDED, decision, {"decided_by": decided_by})
        self._caller.note(_KIND_OF_OUTCOME[outcome], decision)
