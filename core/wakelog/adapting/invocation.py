"""One invocation of a framework's agent: a run unless it is inside one, which a pause may end."""

import hashlib
from contextlib import AbstractContextManager
from typing import Any, Literal, Self

from msgspec.structs import replace

from wakelog.adapting.gates import Gates, meaning_of
from wakelog.bus.barrier import Barrier, Block, Waits
from wakelog.bus.drafts import Call, Ticket, current
from wakelog.errors import Paused
from wakelog.governance import governor
from wakelog.governance.models import OPEN_MODEL_CALLS
from wakelog.journal import entries
from wakelog.journal.store import Claim, Store
from wakelog.model import jsontext
from wakelog.otel.context import mark_recorded
from wakelog.recording.calls import draft_end, open_call
from wakelog.recording.context import enclosing, inside, recording_call
from wakelog.recording.notes import ancestry, note, who
from wakelog.recording.pipeline import default_pipeline
from wakelog.recording.scope import RunScope
from wakelog.recording.targets import target


class Invocation(Block["Invocation"]):
    """A `with` or `async with` block. `continues` is the key of an earlier `pause`.

    `same` is an object that two adapters on one invocation would both give.
    """

    def __init__(
        self, gates: Gates, name: str | None, continues: Any = None, same: object = None
    ) -> None:
        self._gates, self._name, self._same = gates, name or "agent", same
        self._entry = None if continues is None else _entry_of(continues)
        self._scope: RunScope | None = None
        self._agent: Call | None = None
        self._outer: Call | Literal[False] | None = None
        self._is_outermost = self._is_paused = False

    def hand_off(self, name: str) -> None:
        """The agent in charge ends, and this one follows it."""
        if (agent := self._agent) and agent.parent and agent.buffer.recording:
            facts = who(agent) | {"authority_source": "handoff"}
            draft_end(agent, None)
            self._agent, self._name = None, name
            self._open_agent(agent.parent)
            note(
                agent.parent,
                "agent_invocation_authorized",
                facts | {"agent_ref": who(self._agent or agent)["agent_ref"]},
            )

    def inside(self) -> AbstractContextManager[None]:
        """For a callback whose context does not know of a hand-off."""
        return inside(self._agent or current.get())

    def pause(self, key: Any) -> None:
        """The framework waits for a person. Unless it goes on, the run will end as paused."""
        self._is_paused = True
        if (agent := self._agent) and self._is_outermost:
            run, name = agent.run, _entry_of(key)
            facts = {"approval_ref": _ref_of(name), "mode": "required_approval", **who(agent)}
            claim = Claim(name, entries.fetch(run.pipeline.store, name), run.id.encode())
            agent.buffer.has_tickets = True
            note(agent, "human_approval_paused", facts, None, Ticket(claim))
            run.waits.add(name)

    def entered(self) -> Self:
        return self

    def entering(self) -> Waits:
        outer, gates = enclosing(), self._gates
        outer = outer if outer and outer.run.open and not outer.buffer.inherited else None
        above = [each.memory for each in ancestry(outer) if "invocation" in (each.memory or ())]
        if (
            outer
            and self._same is not None
            and (outer.memory or {}).get("invocation") == self._same
        ):
            return
        self._is_outermost = not above
        if outer and gates.settings:
            outer.run.pipeline.check_nested(gates.settings)
        if outer is None or (self._is_outermost and gates.terms.governs):
            terms = gates.terms
            if outer is None and (
                run_id := self._paused_run(default_pipeline(gates.settings).store)
            ):
                terms = replace(terms, resume=run_id, accept_changed_program=True)
            self._scope = RunScope(
                lambda: default_pipeline(gates.settings), self._name, terms, {}, nests=True
            )
            yield from self._scope.entering()
        if parent := recording_call():
            self._outer = current.get()
            self._open_agent(parent)
            current.set(self._agent)
            self._note_continuation(parent)

    def _open_agent(self, parent: Call) -> None:
        agent = target(f"agent:{self._name}")
        if parent.buffer.governed:
            governor.admit(parent, agent.ref)
        self._agent = open_call(parent, agent)
        self._agent.memory = {"invocation": self._same}
        mark_recorded(self._agent)

    def _paused_run(self, store: Store) -> str | None:
        held = self._entry and entries.fetch(store, self._entry)
        segments = list(store.segments(held.decode())) if held else []
        is_there = segments and segments[-1].state in ("paused", "interrupted", "failed")
        return segments[-1].segment.run_id if is_there else None

    def _note_continuation(self, parent: Call) -> None:
        run, name = parent.run, self._entry
        if name is None or not self._is_outermost:
            return
        if (held := entries.fetch(run.pipeline.store, name)) or name in run.waits:
            run.waits.discard(name)
            held = held or run.id.encode()
            parent.buffer.has_tickets = True
            facts = {"approval_ref": _ref_of(name), "checkpoint_run_id": held.decode()}
            note(parent, "human_approval_resumed", facts, None, Ticket(Claim(name, held, None)))

    def leaving(self, error: BaseException | None) -> Waits:
        if meaning := meaning_of(error, self._gates.signals):
            error, self._is_paused = None, meaning == "paused"
        agent, scope, self._agent, self._scope = self._agent, self._scope, None, None
        if agent:
            for call in list((agent.memory or {}).get(OPEN_MODEL_CALLS, ())):
                call.__exit__(None, error or GeneratorExit(), None)
            draft_end(agent, error or (Paused("") if self._is_paused else None))
            if (running := current.get()) and running.parent is agent.parent:
                current.set(self._outer)
            if self._is_paused and self._is_outermost and scope is None:
                yield Barrier(agent.buffer, sync=True)
        if scope:
            yield from scope.leaving(error)


def _entry_of(key: Any) -> str:
    return entries.PAUSE + hashlib.sha256(jsontext.encode(key)).hexdigest()


def _ref_of(entry: str) -> str:
    return f"approval:framework/{entry[-12:]}"
