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


class RunScope(Block[Run]):
    def __init__(
        self,
        pipeline: Callable[[], "Pipeline"],
        name: str | None,
        terms: Terms,
        options: settings.Options,
        *,
        nests: bool,
    ) -> None:
        self._pipeline = pipeline
        self._name = name
        self._terms = terms
        self._options = options
        self._nests = nests
        self._run: Run
        self._call: Call | None = None
        self._outer: Call | Literal[False] | None = None

    def entered(self) -> Run:
        return self._run

    def entering(self) -> Iterable[Barrier]:
        parent, self._outer = enclosing(), current.get()
        waits: Iterable[Barrier] = ()
        if self._nests and parent and parent.run.open and not parent.buffer.inherited:
            if self._options:
                parent.run.pipeline.check_nested(self._options)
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
