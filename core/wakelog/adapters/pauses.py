"""A framework's waits for a person: which run waits under which key, and what was decided."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from wakelog.base.errors import Cancelled, NotResumable, Rejected
from wakelog.bus.barrier import Barrier, Waits
from wakelog.bus.drafts import Ticket
from wakelog.bus.errands import errand
from wakelog.format import jsontext, kinds, payloads
from wakelog.format.payloads import Interaction, RunStarted
from wakelog.journal import approvals, entries
from wakelog.journal.approvals import FRAMEWORK
from wakelog.journal.keys import Keys
from wakelog.journal.reader import Journal
from wakelog.journal.store import Claim, Store
from wakelog.runtime import tenants
from wakelog.runtime.calls import Call, recording_call
from wakelog.runtime.closing import last_segment
from wakelog.runtime.history import RUN_BUDGET, Allowance, history_of
from wakelog.runtime.recorder import Recorder
from wakelog.runtime.run_state import RunState

_SPENDER = "/spender"
_DECIDED = "decided calls"  # The key, in an agent's memory, of the decisions that it has recorded.


class Waiting(NamedTuple):
    """A run that has paused, and the tenant under which its conversation goes on."""

    run_id: str
    state: str
    tenant: str | None
    is_of_tenant: bool  # Otherwise the run cannot be resumed for that tenant.


class Pause:
    """The entry that names the run which paused under a key. Each tenant has keys of its own.

    The entry lasts until a continuation succeeds, so one that fails or crashes keeps its budget.
    If that one was in another run, a second entry names that run, which has recorded the use.
    """

    def __init__(self, key: Any) -> None:
        self.name = entries.PAUSE + _digest(key)
        self._entry = self.name  # A tenant's entry has the tenant's digest after the name.
        self._ref = FRAMEWORK + self.name[-12:]
        self._held: bytes | None = None
        self._spender: bytes | None = None

    def look_up(
        self, recorder: Recorder, keys: Keys, tenant: str | None, *, continues: bool
    ) -> Waiting | None:
        """Find the tenant's pause, or else one that a continuation cannot mistake."""
        held = dict(recorder.store.entries(self.name))
        digests = [] if tenant is None else tenants.digests_of(tenant, keys)
        names = [f"{self.name}:{digest}" for digest in digests]
        names += [self.name] if continues or tenant is None else []
        found = [name for name in names if name in held][:1]
        if continues and tenant is None and not found:
            found = [name for name in held if not name.endswith(_SPENDER)]
        if len(found) > 1:
            problem = "several tenants have paused a conversation of this name"
            advice = "put wakelog.run(tenant=...) around the invocation"
            raise NotResumable(f"{problem}; {advice}", "TenantUnknown")
        if not found:
            return None
        self._entry = found[0]
        self._held, self._spender = held[self._entry], held.get(self._entry + _SPENDER)
        if not (segments := list(recorder.store.segments(run_id := self._held.decode()))):
            return None
        first = payloads.read(RunStarted, next(recorder.journal.events(run_id))) or RunStarted()
        if tenant is None and (digest := self._entry.removeprefix(self.name)[1:]):
            tenant = tenants.known_as(digest, (first.labels or {}).get("tenant"), keys)
        # Release 0.1.0 recorded no labels, and a pause may have been in a tenant's nested block.
        owner = (first.label_digests or {}).get("tenant")
        is_of_tenant = first.label_digests is None or (
            owner in tenants.digests_of(tenant, keys) if tenant else owner is None
        )
        return Waiting(run_id, segments[-1].state, tenant, is_of_tenant)

    def allowances(self, journal: Journal, heir_id: str | None) -> dict[str, Allowance]:
        """Return what is left of the pause's budgets, unless the run `heir_id` has them already."""
        run_ids = [each.decode() for each in (self._spender, self._held) if each]
        run_id = next((each for each in run_ids if any(journal.store.segments(each))), None)
        if run_id is None:
            return {}
        history = history_of(journal.trace(run_id))
        left = history.allowances(self._ref, is_same_run=run_id == heir_id)
        if left and heir_id in run_ids:  # A resume of the run that paused may raise its limits.
            for kind, limit in history_of(journal.trace(heir_id)).limits[RUN_BUDGET].items():
                if kind in left and limit > left[kind].limit:
                    left[kind] = left[kind]._replace(limit=limit)
        return left

    def begin(self, agent: Call, waiting: Mapping[str, str]) -> Waits:
        """Record that `agent` waits, for the tool calls that `waiting` names by their ids."""
        run, caller, tenant = agent.run, agent.as_caller(), agent.inherited.tenant
        entry = f"{self.name}:{tenants.digest_of(tenant, run.keys)}" if tenant else self.name
        tool_refs = {call_id: agent.scrubbed(f"tool:{name}") for call_id, name in waiting.items()}
        for call_id, tool_ref in tool_refs.items():
            request = Interaction(_ref_of(tool_ref, call_id), mode="required_approval", **caller)
            request.tool_ref = tool_ref
            agent.note(kinds.HUMAN_APPROVAL_REQUESTED, request)
        facts = Interaction(self._ref, mode="required_approval", **caller)
        facts.context_refs = sorted(set(tool_refs.values())) or None
        facts.budget_refs = [limits.ref for limits in agent.inherited.limits] or None
        ticket = Ticket(Claim(entry, self._held, run.id.encode()))
        agent.note(kinds.HUMAN_APPROVAL_PAUSED, facts, None, ticket)
        run.framework_pauses.add(entry)
        yield Barrier(run.buffer, sync=True)
        if run.buffer.error is not None:
            return
        if not ticket.won:  # An earlier pause has the same key.
            yield from errand(entries.update, run.store, entry, lambda _: run.id.encode())
        if entry != self._entry:
            yield from self.forget(run.store)
        if self._spender or not ticket.won:
            yield from errand(entries.update, run.store, entry + _SPENDER, lambda _: None)

    def go_on(self, parent: Call, allowances: Mapping[str, Allowance]) -> None:
        """`parent` is a block with limits of its own, if there are allowances to take on."""
        parent.run.framework_pauses.discard(self._entry)
        if not self._held:
            return
        facts, ticket = Interaction(self._ref, checkpoint_run_id=self._held.decode()), None
        if allowances:
            limits, spender = parent.inherited.limits[0], parent.run.id.encode()
            limits.take_on(parent, allowances, self._held.decode())
            ticket = Ticket(Claim(self._entry + _SPENDER, self._spender, spender))
            facts.budget_refs, self._spender = [limits.ref], spender
        parent.note(kinds.HUMAN_APPROVAL_RESUMED, facts, None, ticket)

    def forget(self, store: Store) -> Waits:
        if self._held:
            yield from errand(entries.swap, store, self._entry, self._held, None)
        if self._spender:
            yield from errand(entries.update, store, self._entry + _SPENDER, lambda _: None)

    def close_run(self, heir: RunState, *, went_on: bool) -> Waits:
        """End the run that paused, since its conversation has passed to the run `heir`."""
        if self._held and (run_id := self._held.decode()) != heir.id:
            yield from errand(self._close_run, run_id, heir, went_on)

    def _close_run(self, run_id: str, heir: RunState, went_on: bool) -> None:
        if not _waits_for_nothing(heir.recorder.journal, run_id):
            return
        kind = kinds.HUMAN_APPROVAL_RESUMED if went_on else kinds.HUMAN_APPROVAL_CANCELLED
        stop = None if went_on else Cancelled("", "cancelled")
        with suppress(NotResumable), last_segment(heir.recorder, run_id, stop) as root:
            root.note(kind, Interaction(self._ref, context_refs=[f"run:{heir.id}"]))


def _waits_for_nothing(journal: Journal, run_id: str) -> bool:
    """Tell whether a run is still paused, though one of its pauses, its last, has just gone."""
    segments = list(journal.store.segments(run_id))
    if not segments or segments[-1].state != "paused":
        return False
    chunks = journal.trace(run_id).segments[-1].chunks
    if any(kinds.USER_INTERACTION_PAUSED.encode() in chunk for chunk in chunks()):
        return False
    refs = {each.approval_ref or "" for each in approvals.unsettled_in(chunks())}
    if not refs.isdisjoint(approvals.of_run(journal.store, run_id)):
        return False
    if sum(ref.startswith(FRAMEWORK) for ref in refs) < 2:
        return True
    pauses = journal.store.entries(entries.PAUSE)
    return all(held != run_id.encode() or name.endswith(_SPENDER) for name, held in pauses)


def refuse_if_closed(run_id: str, state: str) -> None:
    """An operator's `reject` or `kill` holds even if the framework is later told to go on."""
    if state == "stopped":
        raise Rejected(f"the pause of run {run_id} was rejected")
    if state == "cancelled":
        raise Cancelled(f"run {run_id} was stopped, and cannot go on", "kill_switch")


def report_decision(tool: str, call_id: str, *, approved: bool) -> None:
    """Record that the framework's approver has allowed or denied a call, once for each call."""
    if (call := recording_call()) is None:
        return
    tool_ref = call.scrubbed(f"tool:{tool}")
    ref, decided = _ref_of(tool_ref, call_id), call.memory_of("agent:").setdefault(_DECIDED, set())
    if (ref, approved) in decided:
        return
    decided.add((ref, approved))
    facts = Interaction(ref, decision="approved" if approved else "rejected", **call.as_caller())
    facts.tool_ref = tool_ref
    call.note(kinds.HUMAN_APPROVAL_DECIDED, facts)
    if not approved:
        call.note(kinds.HUMAN_APPROVAL_REJECTED, facts)


def _ref_of(tool_ref: str, call_id: str) -> str:
    return f"approval:{tool_ref}/{_digest(call_id)[-12:]}"


def _digest(key: Any) -> str:
    return hashlib.sha256(jsontext.encode(key)).hexdigest()
