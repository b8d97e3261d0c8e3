"""An attempt at a guarded effect. One in doubt runs again only after a look-up proves it absent."""

import time
import uuid
import weakref
from collections.abc import Generator
from typing import Any

from msgspec.structs import replace

from wakelog.base.errors import (
    AlreadyApplied,
    KeyReused,
    Refusal,
    StorageError,
    ToolRefused,
    UnverifiedRetry,
)
from wakelog.bus.barrier import Barrier, Wait, Waits
from wakelog.bus.drafts import Ticket
from wakelog.bus.errands import errand, in_background
from wakelog.format import kinds
from wakelog.format.payloads import ToolEnding, ToolStatus
from wakelog.journal import effects, entries
from wakelog.journal.effects import Effect
from wakelog.journal.store import Claim
from wakelog.runtime import failures
from wakelog.runtime.arguments import Bound
from wakelog.runtime.calls import Call
from wakelog.runtime.effect_keys import Fingerprint
from wakelog.runtime.guard import Guard, LookUp, Standing
from wakelog.runtime.run_state import RunState

# If a retry with new arguments dies, nobody knows whose arguments an effect had. These match none.
_EITHER_ARGUMENTS = {"": ""}
_LOOKALIKE = "The key was used without a tenant, or in another spelling, by"


class Attempt:
    """One call's dealings with its effect's entry. Each change is a compare-and-set."""

    def __init__(
        self, guard: Guard, standing: Standing, bound: Bound, run: RunState, *, is_repeat: bool
    ) -> None:
        self._is_repeat = is_repeat
        self._guard = guard
        self._standing = standing
        self._bound: Bound | None = bound
        self._run = run
        self.effect_id = standing.place.effect_id
        self._entry = entries.EFFECT + self.effect_id
        secret = standing.place.keys.effect_key + self.effect_id.encode()
        # Whoever holds the journal could find a PIN by its digest, so a secret gets none.
        ignored = [*guard.ignored, *filter(run.is_secret_name, bound.named)]
        self._arguments = Fingerprint(bound.named, guard.defaults, ignored, secret)
        self._digests = self._arguments.digests if guard.knows_arguments else None
        self._mine = Effect(
            state="in_flight",
            tool_ref=run.scrub_name(f"tool:{guard.name}"),
            run_id=run.id,
            since=time.time(),
            owner=f"{standing.identity} {uuid.uuid4().hex}",
            arguments=self._digests,
            is_by_value=standing.place.is_by_value,
            key_tag=standing.key_tag,
        )
        self._earlier: Effect | None = None  # The entry goes back to this if the body does not run.
        self._was_found = self._has_looked_again = False
        self.ticket = self._ticket_from(None)

    @property
    def needs_read_back(self) -> bool:
        if self._earlier is None:
            return self._guard.verify_first and self._guard.verify is not None
        return self._earlier.state != "not_applied"

    def watch(self, driver: object) -> None:
        """Keep the store open for this attempt, and free its key if `driver` never finishes it."""
        self._run.recorder.attempts[self] = weakref.ref(driver, self._after_driver_vanished)

    def claim(self, call: Call) -> Waits:
        """Hold the effect. If the call's own commit did not win it, take over what it found.

        An effect that is applied is not claimed, since its body will never run again.
        """
        if problem := self._standing.tenant_problem:
            raise ToolRefused(f"{self._guard.name} {problem}", "TenantUnknown")
        while not self.ticket.won:
            if not self._run.is_open:
                raise self._in_doubt(call, "its run has ended")
            held = self.ticket.held
            earlier = None if held is None else effects.decode(held)
            if earlier and earlier.state == "in_flight":
                if (yield from errand(earlier.is_live, self._run.store)):
                    raise self._in_doubt(call, "another attempt is in flight", "EffectInFlight")
                earlier = earlier.as_of("unknown", time.time())
            self._earlier = earlier
            if earlier and earlier.state == "applied":
                return
            if earlier and earlier.state == "unknown" and self._differences():
                self._mine = replace(self._mine, arguments=_EITHER_ARGUMENTS)
            self.ticket = self._ticket_from(held)
            state = earlier.state if earlier else "not_dispatched"
            self._note(call, ToolStatus(status="accepted", effect_status=state), self.ticket)
            yield Barrier(self._run.buffer, sync=False)
            self._run.buffer.raise_if_failed()
        if self._earlier is None and (lookalike := self._standing.lookalike):
            yield from self._doubt_by(lookalike, call)
        if self._is_repeat:  # It has skipped its approval, and so must not run.
            raise self._in_doubt(call, "an operator has just corrected it", "EffectInFlight")

    def _doubt_by(self, lookalike: Effect, call: Call) -> Waits:
        """A new key is in doubt if it has an effect that nobody can tell from this one."""
        if (yield from errand(lookalike.is_live, self._run.store)):
            raise self._in_doubt(call, "another attempt is in flight", "EffectInFlight")
        since = time.time() if lookalike.state == "in_flight" else lookalike.since
        doubt = self._mine.as_of("unknown", since)
        self._earlier = replace(doubt, arguments=None, is_at_rest=lookalike.is_at_rest)

    def read_back(self, call: Call) -> Generator[Wait, None, Any]:
        """Return the result that `verify` finds, or None if the body may run."""
        earlier, verify, looked_at = self._earlier, self._guard.verify, time.time()
        if verify is None or self._bound is None:
            advice = "; if it asks before it acts, give it not_applied=wakelog.Paused"
            if earlier is None or not earlier.is_at_rest:
                advice = "; look it up, and record what you find with `wakelog effects resolve`"
            if self._standing.lookalike:
                advice += f". {_LOOKALIKE} {self._standing.lookalike.run_id}"
            raise self._unanswered(call, f"it has no `verify`{advice}")
        look_up, inherited = LookUp(verify, self._bound, call), call.inherited
        call.inherited = replace(inherited, read_only=True)
        yield look_up
        call.inherited = inherited
        if look_up.error is not None and earlier is None:
            code = failures.code_of(look_up.error, self._run)
            self._note(call, ToolStatus(status="accepted", runtime_error_code=code))
            return None
        if look_up.error is not None:
            why = f"`verify` raised {type(look_up.error).__name__}"
            raise self._unanswered(call, why) from look_up.error
        if look_up.found is not None:
            self._was_found = True
            self._note(call, ToolStatus(status="applied", read_back=True, effect_status="applied"))
            if self._differences():
                raise self._repeated(call, look_up.found)
            return look_up.found
        if earlier and earlier.state == "applied":
            raise self._repeated(call, None)
        must_settle = earlier is not None and not earlier.is_at_rest
        if (
            earlier
            and must_settle
            and (seconds := earlier.since + self._guard.settle - looked_at) > 0
        ):
            why = f"its request may be on its way for {seconds:.1f} s more"
            refusal = self._in_doubt(call, why)
            refusal.retry_after = seconds
            raise refusal
        self._note(call, ToolStatus(status="accepted", read_back=True, effect_status="absent"))
        return None

    def doubt_after_answer(self, call: Call) -> Generator[Wait, None, Exception | None]:
        """A body that has asked a person returns after a "no" too, so `verify` has a say.

        An absence proves nothing yet, since the body may have left a request on its way.
        """
        earlier, verify = self._earlier, self._guard.verify
        if not (earlier and earlier.is_at_rest and verify and self._bound):
            return None
        if not self._has_looked_again:  # An ending that an interrupt has cut short cannot wait.
            self._has_looked_again, call.inherited = True, replace(call.inherited, read_only=True)
            yield (look_up := LookUp(verify, self._bound, call))
            if look_up.found is not None or look_up.error is not None:
                return None
        return UnverifiedRetry("the body has returned, but `verify` finds nothing", "EffectNotSeen")

    def note_retry(self, call: Call) -> bool:
        """Record on what grounds the body runs again. Return False if this is its first time."""
        if (earlier := self._earlier) is None:
            return False
        basis = "operator" if earlier.by_operator else "not_applied"
        status = ToolStatus(phase="dispatch", status="started", retry=True, retry_basis=basis)
        if self.needs_read_back:
            status.retry_basis = "read_back"
        self._note(call, status)
        return True

    def check_still_held(self, call: Call) -> Waits:
        """This is the last check before the body runs."""
        if (yield from errand(self._run.store.identity)) != self._standing.identity:
            raise StorageError("this process has lost its lease on the journal", "TraceRunNotOwned")
        if self._earlier and not self._run.is_open:
            raise self._in_doubt(call, "its run has ended")

    def release(
        self, ending: ToolEnding, outcome: effects.Outcome | None, *, is_at_rest: bool
    ) -> Ticket:
        """Return the ticket that lets go of the effect. `outcome` is None if the body never ran."""
        ending.effect_id, after = self.effect_id, self._earlier
        if outcome == "applied":
            ending.result_origin = "handler"
        if outcome is not None:
            after = replace(self._mine.as_of(outcome, time.time()), is_at_rest=is_at_rest)
            after = replace(after, arguments=self._digests)
        elif self._was_found:
            ending.result_origin = "read_back"
            after = self._mine.as_of("applied", time.time())
            after = replace(after, arguments=self._earlier.arguments if self._earlier else None)
        text = after.text if after else None
        return Ticket(Claim(self._entry, self._mine.text, text))

    def close(self) -> None:
        self._run.recorder.attempts.pop(self, None)
        self._bound = None

    def _differences(self) -> list[str]:
        earlier = self._earlier if self._guard.knows_arguments else None
        return self._arguments.differences(earlier.arguments if earlier else None)

    def _after_driver_vanished(self, _: object) -> None:
        if not self._run.buffer.is_from_parent_process:
            in_background(self._leave_in_doubt)

    def _leave_in_doubt(self) -> None:
        """Interrupts cut short even the call's ending, or its coroutine was never awaited."""

        def unless_let_go(held: bytes | None) -> bytes | None:
            if held and (effect := effects.decode(held)).owner == self._mine.owner:
                return effect.as_of("unknown", time.time()).text
            return held

        try:
            Barrier(self._run.buffer, sync=False).wait()
            entries.update(self._run.store, self._entry, unless_let_go)
        finally:
            self.close()

    def _ticket_from(self, expected: bytes | None) -> Ticket:
        return Ticket(Claim(self._entry, expected, self._mine.text, self._run.id))

    def _note(self, call: Call, status: ToolStatus, ticket: Ticket | None = None) -> None:
        status.tool_ref, status.effect_id = self._mine.tool_ref, self.effect_id
        status.phase = status.phase or "admission"
        call.note(kinds.TOOL_EXECUTION_STATUS, status, None, ticket)

    def _unanswered(self, call: Call, why: str) -> Refusal:
        """Refuse a call whose read-back gave no answer."""
        is_applied = self._earlier is not None and self._earlier.state == "applied"
        return self._repeated(call, None) if is_applied else self._in_doubt(call, why)

    def _in_doubt(self, call: Call, why: str, code: str = UnverifiedRetry.code) -> UnverifiedRetry:
        status = ToolStatus(status="refused", effect_status="unknown", runtime_error_code=code)
        self._note(call, status)
        problem = f"may already have had effect {effects.short_id(self.effect_id)}, and {why}"
        return UnverifiedRetry(f"{self._mine.tool_ref} {problem}", code)

    def _repeated(self, call: Call, found: Any) -> Refusal:
        """Refuse a call whose effect has happened, with these arguments or with others."""
        problem = f"{self._mine.tool_ref} has had effect {effects.short_id(self.effect_id)}"
        advice = "it is not run again, and only a `verify` that finds it can give its result"
        refusal: Refusal = AlreadyApplied(f"{problem}; {advice}")
        if names := self._differences():
            others = ", ".join(map(call.scrubbed, names))
            refusal = KeyReused(f"{problem} under this key, with other arguments: {others}")
            refusal.result = found
        status = ToolStatus(status="refused", effect_status="previously_applied")
        status.runtime_error_code = refusal.code
        self._note(call, status)
        return refusal
