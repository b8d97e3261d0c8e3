"""What recording hands to the bus: cheap records that the chain later turns into events."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Final, Literal

import msgspec

from wakelog.journal.store import Claim
from wakelog.model.jsontext import JsonObject

if TYPE_CHECKING:
    from wakelog.bus.buffer import Buffer
    from wakelog.governance.governor import Governor
    from wakelog.recording.run import Run


class Source(msgspec.Struct, frozen=True):
    """A line of code. The file name is absolute here, and relative by the time it is an event."""

    filename: str
    module: str
    line: int


class Target(msgspec.Struct, frozen=True, eq=False):
    """A function, tool or agent. Compared by identity, which keeps look-ups by target cheap."""

    ref: str
    source: Source | None = None
    version: int | str | None = None


class CallSite(msgspec.Struct, frozen=True, gc=False):
    """The pieces of text that all calls of one target by one caller share."""

    started: str = ""
    completed: str = ""
    failed: str = ""
    span: str = ""


_UNNUMBERED = CallSite()


class Call(msgspec.Struct, eq=False):
    """One invocation of a target. The run's own block is the call with no parent."""

    run: "Run"
    buffer: "Buffer"
    target: Target
    parent: "Call | None"
    agent: Target | None  # The agent in charge inside this call.
    started_at: float

    # Set by recording.
    dispatched: bool = False
    scope_open: bool = False
    governor: "Governor | None" = None  # Only on the block whose terms it holds.
    memory: dict[Any, Any] | None = None

    # Set by numbering, as pieces of JSON text.
    ordinal: str = "1"  # What the id of its `call_started` ends in.
    site: CallSite = _UNNUMBERED
    context: str = ""
    branch: str = ""  # The ids of the parallel branch that it is, or is in.


class Ticket(msgspec.Struct, eq=False, gc=False):
    """A claim that goes into the same commit as a draft. Once that is over, `held` is set."""

    claim: Claim
    held: bytes | None = None

    @property
    def won(self) -> bool:
        return self.held == self.claim.value


class Draft(msgspec.Struct, eq=False, gc=False):
    """A future event: the start, end or failure of `call`, or something that happened in it.

    `facts` are Wakelog's own payload fields. `data` is the user's part, as a JSON object.
    """

    kind: str
    at: float  # Seconds since 1970.
    call: Call
    data: bytes | None = None
    facts: JsonObject | None = None
    source: Source | None = None
    ticket: Ticket | None = None


# Before a draft's kind: no filter may drop this event, and it starts or ends nothing.
NOTED: Final = "noted:"

IN_HOOK: Final = False

# The call that is running: None outside any run, and IN_HOOK while a plugin has control.
current: ContextVar[Call | Literal[False] | None] = ContextVar("wakelog.current", default=None)


@contextmanager
def recording_suspended() -> Iterator[None]:
    token = current.set(IN_HOOK)
    try:
        yield
    finally:
        current.reset(token)
