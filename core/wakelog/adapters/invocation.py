"""One invocation of a framework's agent. It is a run, unless it is inside one already."""

from collections.abc import Generator, Mapping
from contextlib import AbstractContextManager
from typing import Any

from msgspec.structs import replace

from wakelog.adapters.pauses import Pause, refuse_if_closed
from wakelog.adapters.tool_bridge import Gates, meaning_of
from wakelog.api.models import OPEN_MODEL_CALLS
from wakelog.api.runs import RunBlock
from wakelog.base.errors import Paused, Stop
from wakelog.bus.barrier import Wait, Waits
from wakelog.bus.blocks import Block
from wakelog.bus.errands import errand
from wakelog.config import settings
from wakelog.format import kinds
from wakelog.format.payloads import HandOff, Labelled
from wakelog.runtime import children, failures, labels, otel
from wakelog.runtime.calls import Call, current, enclosing, inside, recording_call, start_call
from wakelog.runtime.history import Allowance
from wakelog.runtime.limits import check_limits
from wakelog.runtime.targets import target
from wakelog.runtime.terms import Budget, Terms


class _AgentCall(Call, eq=False, kw_only=True):
    same: object = None


class Invocation(Block):
    """A `with` or `async with` block around one invocation of an agent.

    `continues` is the key of an earlier `pause`, and `replaces` that of one which the framework
    drops. `same` is an object that two adapters on one invocation would both give, so that only
    the first records it. `session` is the framework's name for the conversation.
    """

    def __init__(
        self,
        gates: Gates,
        name: str | None,
        continues: Any = None,
        same: object = None,
        *,
        replaces: Any = None,
        session: object = None,
    ) -> None:
        self.gates = gates
        self.name = name or "agent"  # That of the agent in charge.
        self._same = same
        self._session = None if session is None else str(session).strip() or None
        self._continues = continues is not None
        earlier_key = continues if self._continues else replaces
        self._earlier_pause = None if earlier_key is None else Pause(earlier_key)
        self._block: RunBlock | None = None
        self._first_agent: Call | None = None
        self._agent: Call | None = None  # The agent in charge, which a hand-off replaces.
        self._is_outermost = False
        self._pause: Pause | None = None
        self._waiting: Mapping[str, str] = {}
        self._allowances: Mapping[str, Allowance] = {}  # What another run's budgets have left.
        self._is_abandoned = False

    def hand_off(self, name: str) -> None:
        """End the agent in charge, and let the agent `name` follow it."""
        agent = self._agent
        if agent and (parent := agent.parent) and agent.run.buffer.is_recording:
            agent.end()
            self._agent, self.name = None, name
            self._agent = self._start_agent(parent)
            facts = HandOff("handoff", **agent.as_caller())
            facts.agent_ref = self._agent.as_caller()["agent_ref"]
            parent.note(kinds.AGENT_INVOCATION_AUTHORIZED, facts)

    def inside(self) -> AbstractContextManager[None]:
        """Put a callback inside the agent in charge, of which its own context may not know."""
        return inside(self._agent or current.get())

    def step_out(self) -> None:
        """Take the running code out of the invocation, which other tasks carry on and end."""
        if self._first_agent:
            self._first_agent.leave()
        if self._block:
            self._block.step_out()

    def pause(self, key: Any, waiting: Mapping[str, str] | None = None) -> None:
        """Say that the framework waits for a person. Unless it goes on, the run ends as paused.

        `waiting` maps the ids of the tool calls that need an approval to their tools' names.
        """
        pause, earlier = Pause(key), self._earlier_pause
        self._pause = earlier if earlier and earlier.name == pause.name else pause
        self._waiting = waiting or {}

    def abandon(self) -> None:
        """Say that the consumer has left the agent's stream before its end."""
        self._is_abandoned = True

    def entering(self) -> Waits:
        outer, gates = enclosing(), self.gates
        outer = outer if outer and outer.run.takes_nested_blocks else None
        if isinstance(outer, _AgentCall) and self._same is not None and outer.same == self._same:
            return
        callers = outer.ancestry() if outer else ()
        self._is_outermost = not any(isinstance(each, _AgentCall) for each in callers)
        if outer and gates.settings:
            outer.run.recorder.check_nested(gates.settings)
        if self._is_outermost:
            terms = yield from self._terms(outer)
            if outer is None or terms.governs:
                self._block = RunBlock(gates.recorder, self.name, terms, {}, may_nest=True)
                yield from self._block.entering()
        if parent := recording_call():
            self._agent = self._first_agent = self._start_agent(parent)
            self._agent.enter()
            if self._earlier_pause and self._continues and self._is_outermost:
                self._earlier_pause.go_on(parent, self._allowances)

    def leaving(self, error: BaseException | None) -> Waits:
        meaning = meaning_of(error, self.gates.signals)
        error = None if meaning else error or (GeneratorExit() if self._is_abandoned else None)
        if self._agent and not self._agent.has_ended:
            yield from self._end_agent(self._agent, error, meaning not in (None, "returned"))
        if self._first_agent:
            self._first_agent.leave()
        if self._block:
            yield from self._block.leaving(error)
        self._first_agent = self._agent = self._block = None

    def _terms(self, outer: Call | None) -> Generator[Wait, None, Terms]:
        """Return the terms of the invocation, which resume the run that it continues."""
        terms, earlier = self.gates.terms, self._earlier_pause
        if earlier and (outer or not settings.recording_is_off()):
            terms, self._allowances = yield from errand(self._terms_after, earlier, outer)
        if outer is None and terms.session is None and terms.resume is None:
            return replace(terms, session=self._session)
        return terms

    def _terms_after(self, pause: Pause, outer: Call | None) -> tuple[Terms, dict[str, Allowance]]:
        """This reads the store, and finding a recorder may load plugins."""
        terms, recorder = self.gates.terms, outer.run.recorder if outer else self.gates.recorder()
        keys = outer.run.keys if outer else recorder.journal_keys()
        tenant = labels.given_in(terms).get("tenant")
        tenant = tenant or (outer.inherited.tenant if outer else children.tenant())
        paused = pause.look_up(recorder, keys, tenant, continues=self._continues)
        if not (paused and self._continues):
            return terms, {}
        refuse_if_closed(paused.run_id, paused.state)
        if outer is None and paused.state != "succeeded" and paused.is_of_tenant:
            terms = replace(terms, resume=paused.run_id, accept_changed_program=True)
        if tenant is None:
            terms = replace(terms, tenant=paused.tenant)
        allowances = pause.allowances(recorder.journal, outer.run.id if outer else terms.resume)
        return replace(terms, budget=terms.budget or Budget()) if allowances else terms, allowances

    def _start_agent(self, parent: Call) -> Call:
        agent = target(f"agent:{self.name}")
        check_limits(parent, agent.ref)
        facts, text, session = None, None, parent.inherited.session
        if session is None and (session := self._session):  # The run around us has not named one.
            data = labels.describe(Terms(session=session), parent.run, facts := Labelled())
            text = parent.run.buffer.snapshot(data)
        call = start_call(_AgentCall, parent, agent, text, facts)
        call.inherited = replace(call.inherited, session=session)
        call.same = self._same
        otel.mark_recorded(call)
        return call

    def _end_agent(self, agent: Call, error: BaseException | None, is_paused: bool) -> Waits:
        for model_call in list(agent.memory_of("agent:").get(OPEN_MODEL_CALLS, ())):
            yield from model_call.leaving(error or GeneratorExit())
        pause, earlier = self._pause, self._earlier_pause
        if self._is_outermost and agent.run.buffer.is_recording:
            self._is_outermost = False  # So that an ending which is cut short does this once.
            if pause:
                yield from pause.begin(agent, self._waiting)
            may_be_retried = self._continues and _leaves_run_resumable(error)
            if earlier and earlier is not pause and not may_be_retried:
                yield from earlier.forget(agent.run.store)
            if earlier and (earlier is pause or not may_be_retried):
                yield from earlier.close_run(agent.run, went_on=self._continues)
        agent.end(error or (Paused("") if is_paused or pause else None))


def _leaves_run_resumable(error: BaseException | None) -> bool:
    if isinstance(error, Stop):
        return error.status == "failure"
    return error is not None and not failures.is_cancellation(error)
