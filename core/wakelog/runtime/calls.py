"""Calls: how one starts, how it ends, and which one the running code is inside."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from time import time
from typing import TYPE_CHECKING, Any, Literal, Protocol

import msgspec
from msgspec.structs import replace

from wakelog.base.suspension import running_call
from wakelog.bus.drafts import Data, Draft, Parcel, Source, Span, Target, Ticket
from wakelog.format import kinds, trace
from wakelog.format.events import Facts
from wakelog.format.jsontext import JsonObject
from wakelog.format.payloads import Caller, Ending, ScopeExited
from wakelog.format.snapshot import pseudonym_of
from wakelog.runtime import failures, started_threads
from wakelog.runtime.run_state import RunState

if TYPE_CHECKING:
    from wakelog.runtime.limits import Limits


# This is None outside any run, and False while recording is suspended inside a plugin's hook.
type Context = Call | Literal[False] | None

current: ContextVar[Context] = running_call


class Inherited(msgspec.Struct, frozen=True, eq=False, weakref=True):
    """What holds inside a call. Each call takes it over from its caller when it is made."""

    tenant: str | None = None
    user: str | None = None
    session: str | None = None
    limits: tuple[Limits, ...] = ()  # Those of the blocks around the call, innermost first.
    read_only: bool = False  # The call is a part of a read-back.
    is_in_job: bool = False
    restores_state: bool = False
    guarded_depth: int = 0  # How many guarded tools the call is inside.


class Call(Span, eq=False, kw_only=True):
    """One invocation of a target. The run's own block is the call that has no parent."""

    run: RunState
    inherited: Inherited
    successor: Call | None = None  # What stands for this call once its run has ended, if any.
    outer: Context = None  # The context that `leave` gives back.
    has_ended: bool = False
    has_detail: bool = False
    memory: dict[Any, Any] | None = None
    observed: JsonObject | None = None  # The evidence of a tool's outcome so far, if it keeps any.

    @property
    def event_id(self) -> str:
        """The id of the call's first event, which is known once a commit has taken that."""
        return trace.id_prefix("event", self.run.buffer.header) + self.ordinal

    def reopened(self) -> Call | None:
        """Return the run's own block in which this call goes on. Only an open block has one."""
        return None

    def enter(self) -> None:
        """Make this the call that the running code is inside."""
        self.outer = current.get()
        current.set(self)

    def leave(self) -> bool:
        """Undo `enter`. Return False, and do nothing, if the running code is not inside this call.

        A generator, a fixture or the garbage collector may end a call from another context.
        """
        running = current.get()
        while running and running is not self:
            running = running.outer
        if not running:
            return False
        current.set(self.outer)
        return True

    def end(
        self,
        error: BaseException | None = None,
        data: Data | None = None,
        ending: Ending | None = None,
        ticket: Ticket | Parcel | None = None,
        at: float | None = None,
    ) -> None:
        """Draft the call's last event. As in Touba, a failure stands in place of the return."""
        if self.has_ended:  # An interrupt has made the call's driver end it a second time.
            return
        role: Literal["return", "failure"] = "return"
        if error is not None and not failures.is_clean_exit(error):
            ending = ending or Ending()
            if failures.is_pause(error):
                ending.paused = True
            elif isinstance(error, GeneratorExit):
                ending.abandoned = True
            else:
                role = "failure"
                failures.describe(error, ending, self.target, self.run)
                ticket = self.run.with_message(error, ending, ticket)
        if self.has_detail and role == "return":
            self.close_scope()
        buffer = self.run.buffer
        last = Draft(role, time() if at is None else at, self, data, ending, ticket)
        self.has_ended = True  # A signal handler can run only after the next line's call.
        buffer.drafts.append(last)
        if len(buffer.drafts) >= buffer.room:
            buffer.make_room()

    def note(
        self,
        kind: str,
        facts: Facts,
        data: JsonObject | None = None,
        ticket: Ticket | Parcel | None = None,
    ) -> None:
        """Draft an event inside this call that no filter may drop. Only `data` is scrubbed."""
        buffer = self.run.buffer
        text = buffer.snapshot(data) if data else None
        buffer.add(Draft("note", time(), self, text, facts, ticket, kind))

    def add_detail(
        self, kind: str, data: JsonObject, facts: Facts | None = None, source: Source | None = None
    ) -> None:
        """Draft an event that a filter may drop. A call gets scope events only if it has detail."""
        buffer, now = self.run.buffer, time()
        if not self.has_detail:
            self.has_detail = True
            buffer.add(Draft("detail", now, self, kind=kinds.SCOPE_ENTERED))
        buffer.add(Draft("detail", now, self, buffer.snapshot(data), facts, None, kind, source))

    def close_scope(self) -> None:
        if self.has_detail:
            facts = ScopeExited(status="success")
            self.run.buffer.add(Draft("detail", time(), self, None, facts, kind=kinds.SCOPE_EXITED))

    def scrubbed(self, name: object) -> str:
        """Return a user's name for something, in the form in which it may stand in facts."""
        return self.run.scrub_name(str(name))

    def pseudonym(self, value: Any) -> str | None:
        """Return what stands for a value in this run, or None if it cannot be read whole."""
        return pseudonym_of(value, self.run.pseudonyms)

    def as_caller(self) -> Caller:
        agent_ref = self.scrubbed(self.agent.ref) if self.agent else None
        return {"caller_ref": self.scrubbed(self.target.ref), "agent_ref": agent_ref}

    def ancestry(self) -> Iterator[Call]:
        """Yield this call, its caller, and so on up to the run's own block."""
        call: Call | None = self
        while call is not None:
            yield call
            call = call.parent

    def memory_of(self, sort: Literal["agent:", "branch:"]) -> dict[Any, Any]:
        """Return a dict that lasts as long as the nearest call of this sort, or else the run."""
        call = self
        while call.parent is not None and not call.target.ref.startswith(sort):
            call = call.parent
        if call.memory is None:
            with self.run.lock:
                call.memory = {} if call.memory is None else call.memory
        return call.memory


class Driver(Protocol):
    call: Any


def start_call[C: "Call"](
    call_class: type[C],
    parent: Call,
    target: Target,
    data: Data | None = None,
    facts: Facts | None = None,
    ticket: Ticket | Parcel | None = None,
    at: float | None = None,
    driver: Driver | None = None,
) -> C:
    """Make a call inside `parent`, and draft its first event. Every call starts here.

    `driver` is given the call before an interrupt could lose it.
    """
    run, at = parent.run, time() if at is None else at
    agent = target if target.is_agent else parent.agent
    call = call_class(target, parent, agent, at, run=run, inherited=parent.inherited)
    # A full buffer is left to the call's end, so that nothing waits while a start is half made.
    first = Draft("start", at, call, data, facts, ticket)
    if driver is not None:
        driver.call = call
    run.buffer.drafts.append(first)
    return call


class _Program:
    call: Call | None = None  # Under `wakelog run`, code that has no context is inside this call.


program = _Program()


def enclosing(*, must_know: bool = True) -> Context:
    """Return the call that the running code is inside. A thread that cannot tell may be refused."""
    call = current.get()
    if call is None:
        if (start := started_threads.start.get()) is None:
            return program.call
        if (call := start.call()) is None and must_know:
            start.refuse_if_governed()
    return going_on(call) if call and call.run.root is None else call


def going_on(call: Call) -> Call:
    """Return what stands for a call of an ended run, if a block around it is still open."""
    if call.successor is None or not call.successor.run.is_open:
        for each in reversed(list(call.ancestry())):
            if root := each.reopened():
                stand_in = replace(root, inherited=call.inherited, agent=call.agent, memory=None)
                stand_in.memory = root.memory_of("agent:")
                call.successor = root if each is call else stand_in
                break
    return call.successor or call


def recording_call() -> Call | None:
    """Return the call that the running code is inside, if its run is still being recorded."""
    call = enclosing(must_know=False)
    return call if call and call.run.buffer.is_recording else None


def running_target() -> str | None:
    """Return the reference of the call that is running, such as `tool:bank.release`."""
    call = recording_call()
    return call.target.ref if call else None


@contextmanager
def inside(context: Context) -> Iterator[None]:
    """Run a block in a context that was taken elsewhere, as on another thread."""
    token = current.set(context)
    try:
        yield
    finally:
        with suppress(ValueError):  # The garbage collector closed the block from another context.
            current.reset(token)
