"""The `with` block of a run: a run of its own, or a nested scope of the one around it."""

import copy
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Literal

from wakelog import settings
from wakelog.bus.barrier import Barrier, Block, Waits
from wakelog.bus.drafts import IN_HOOK, Call, current
from wakelog.governance.terms import Terms
from wakelog.recording import run as runs
from wakelog.recording.calls import draft_end, open_call
from wakelog.recording.context import enclosing
from wakelog.recording.run import Run
from wakelog.recording.targets import target

if TYPE_CHECKING:
    from wakelog.recording.pipeline import Pipeline


def takes_in(call: Call, options: settings.Options) -> bool:
    """Whether a block with these settings can be a part of this call's run."""
    is_open = call.run.open and not call.buffer.inherited
    return is_open and (not options or call.run.pipeline.honours(options))


class RunScope(Block[Run]):
    def __init__(
        self,
        pipeline: Callable[[], "Pipeline"],
        name: str | None,
        terms: Terms,
        *,
        nests_under: settings.Options | None,
    ) -> None:
        """It nests in a run whose pipeline honours `nests_under`; with None, in no run."""
        self._pipeline = pipeline
        self._name = name
        self._terms = terms
        self._nests_under = nests_under
        self._run: Run
        self._call: Call | None = None
        self._outer: Call | Literal[False] | None = None

    def entered(self) -> Run:
        return self._run

    def entering(self) -> Iterable[Barrier]:
        parent, self._outer = enclosing(), current.get()
        waits: Iterable[Barrier] = ()
        if parent and self._nests_under is not None and takes_in(parent, self._nests_under):
            self._run, self._call = parent.run, self._nested_call(parent)
        elif parent is IN_HOOK or settings.recording_is_off():
            self._run = Run(self._pipeline())
        else:
            self._run = Run(self._pipeline())
            self._call = self._run.begin(self._name, self._terms)
            waits = runs.await_start(self._call)
        if self._call is not None:
            current.set(self._call)
        return waits

    def _nested_call(self, parent: Call) -> Call | None:
        if not parent.buffer.recording:
            return None
        module, metadata = parent.run.pipeline.program().module, self._terms.metadata
        scope = target(f"function:{module}/{self._name or 'run'}")
        call = open_call(parent, scope, None if metadata is None else {"metadata": metadata})
        runs.impose(self._terms, call)
        return call

    def _leave(self) -> Call | None:
        """No token is used: a generator or a fixture may leave the block in another context."""
        call, self._call = self._call, None
        if call is not None and current.get() is call:
            current.set(self._outer)
        return call

    def abandon(self, error: BaseException) -> None:
        if call := self._leave():
            runs.draft_end(call, error)

    def leaving(self, error: BaseException | None) -> Waits:
        """A block that was stopped does not end quietly, even if its code has caught the error."""
        if (call := self._leave()) is None:
            return
        if call.parent is None:
            yield from runs.end(call, error)
        else:
            if call.governor:
                call.governor.close(call)
            draft_end(call, error or runs.stop_of(call))
        if error is None and (stop := runs.stop_of(call)):
            raise copy.copy(stop)
