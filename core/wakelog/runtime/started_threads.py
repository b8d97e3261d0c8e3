"""Which call a thread or a greenlet is inside, if it has no context but was started in one.

It may do the one job that it was started for. Or it may be a worker, which a library has started
during one request and which later serves others. A worker needs a loop, and another run to serve.
So a thread is inside the call that started it unless it has both.
"""

import dis
import functools
import os
import sys
import weakref
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import TYPE_CHECKING, NamedTuple, Self

from wakelog.base.errors import ToolRefused

if TYPE_CHECKING:
    from wakelog.runtime.calls import Call

_NOT_THE_THREADS_OWN = ("wakelog", "wakelog_plugins", "contextlib", "threading")

# The run and the tenant of each open block of `wakelog.run`.
_open_blocks: weakref.WeakKeyDictionary[object, tuple[str, str | None]] = (
    weakref.WeakKeyDictionary()
)
_alone: weakref.WeakSet[Starter] = weakref.WeakSet()
os.register_at_fork(after_in_child=_open_blocks.clear)  # A child serves none of its parent's runs.


class Starter:
    """A call that has started a thread, and whether another run has been open since."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.has_company = False
        _alone.add(self)
        for run_id, tenant in _open_blocks.copy().values():
            self.meet(run_id, tenant)

    def meet(self, run_id: str | None, tenant: str | None) -> None:
        own = self.call.inherited.tenant
        if run_id != self.call.run.id or (own is not None and tenant not in (None, own)):
            self.has_company = True
            _alone.discard(self)


class Start(NamedTuple):
    starter: Starter
    is_direct: bool = True  # A timer that sets the next timer is a loop too.

    def passed_on(self) -> Self:
        return self._replace(is_direct=False)

    def call(self) -> Call | None:
        """Return None if the running code may be working for another run."""
        may_serve_others = self.starter.has_company and (not self.is_direct or _is_in_a_loop())
        return None if may_serve_others else self.starter.call

    def refuse_if_governed(self, *, is_keyed: bool = False) -> None:
        """Refuse a call that `call` could not place, if it might escape what holds its starter."""
        run, inherited = self.starter.call.run, self.starter.call.inherited
        if run.is_open or run.stop or inherited.limits or (is_keyed and inherited.tenant):
            problem = f"this thread was started in run {run.id}, but may now work for another"
            advice = (
                "if it works for that run alone, wrap its target in wakelog.carry(...); "
                "if it takes jobs from several runs, wrap each job instead, where it is queued"
            )
            code = "TenantUnknown" if inherited.tenant else "RunUnknown"
            raise ToolRefused(f"{problem}; {advice}", code)


start: ContextVar[Start | None] = ContextVar("wakelog.start", default=None)


def note_job(tenant: str | int | None, *, is_handed_off: bool) -> None:
    """Note whom a thread's own block is for, since a worker's job must not nest in its starter."""
    if started := start.get():
        run_id = None if is_handed_off else started.starter.call.run.id
        started.starter.meet(run_id, None if tenant is None else str(tenant))


def note_opened(block: object, call: Call) -> None:
    _open_blocks[block] = whose = (call.run.id, call.inherited.tenant)
    for starter in _alone.copy() if _alone else ():
        starter.meet(*whose)


def note_closed(block: object) -> None:
    _open_blocks.pop(block, None)


def _is_in_a_loop() -> bool:
    """Tell whether any function between the thread's start and this call has a loop in it."""
    frame: FrameType | None = sys._getframe()
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in _NOT_THE_THREADS_OWN and _has_loop(frame.f_code):
            return True
        frame = frame.f_back
    return False


@functools.lru_cache(maxsize=1024)
def _has_loop(code: CodeType) -> bool:
    return any(each.opname == "JUMP_BACKWARD" for each in dis.get_instructions(code))
