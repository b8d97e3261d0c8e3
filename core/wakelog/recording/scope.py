"""The `with` block of a run: a run of its own, or a nested scope of the one around it."""

import sys
import time
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from wakelog import settings
from wakelog.bus.barrier import Barrier, await_on, block_on
from wakelog.bus.drafts import IN_HOOK, Call, Draft, current
from wakelog.recording import run as runs
from wakelog.recording.calls import draft_failure, draft_return
from wakelog.recording.context import enclosing
from wakelog.recording.run import Run
from wakelog.recording.segments import Resume
from wakelog.recording.snapshot import snapshot
from wakelog.recording.targets import target

if TYPE_CHECKING:
    from wakelog.recording.pipeline import Pipeline


class RunScope:
    """Use it with `with` or `async with`."""

    def __init__(
        self,
        pipeline: Callable[[], "Pipeline"],
        name: str | None,
        metadata: Mapping[str, Any] | None,
        resume: Resume | None,
        *,
        nests: bool,
    ) -> None:
        self._pipeline = pipeline
        self._name = name
        self._metadata = metadata
        self._resume = resume
        self._nests = nests
        self._call: Call | None = None
        self._outer: Call | Literal[False] | None = None

    def __enter__(self) -> Run:
        run, waits = self._enter()
        try:
            block_on(waits)
        except BaseException:
            self._abandon()
            raise
        return run

    async def __aenter__(self) -> Run:
        run, waits = self._enter()
        try:
            await await_on(waits)
        except BaseException:
            self._abandon()
            raise
        return run

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        block_on(self._exit(error))

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, GeneratorExit):  # A coroutine that is being closed cannot await.
            return self.__exit__(kind, error, traceback)
        return await await_on(self._exit(error))

    def _enter(self) -> tuple[Run, Iterable[Barrier]]:
        parent, self._outer = enclosing(), current.get()
        waits: Iterable[Barrier] = ()
        if self._nests and parent and parent.run.open and not parent.buffer.inherited:
            run, self._call = parent.run, self._nested_call(parent)
        elif parent is IN_HOOK or settings.recording_is_off():
            run = Run(self._pipeline())
        else:
            run = Run(self._pipeline())
            self._call = run.begin(self._name, self._metadata, resume=self._resume)
            waits = runs.await_start(self._call)
        if self._call is not None:
            current.set(self._call)
        return run, waits

    def _nested_call(self, parent: Call) -> Call | None:
        buffer, now = parent.buffer, time.time()
        if not buffer.recording:
            return None
        module = parent.run.pipeline.program().module
        scope = target(f"function:{module}/{self._name or 'run'}")
        call = Call(parent.run, buffer, scope, parent, parent.agent, now)
        data = None if self._metadata is None else snapshot({"metadata": self._metadata}, buffer)
        buffer.add(Draft("call_started", now, call, data))
        return call

    def _leave(self) -> Call | None:
        """No token is used: a generator or a fixture may leave the block in another context."""
        call, self._call = self._call, None
        if call is not None and current.get() is call:
            current.set(self._outer)
        return call

    def _abandon(self) -> None:
        if call := self._leave():
            runs.draft_end(call, sys.exception())

    def _exit(self, error: BaseException | None) -> Iterable[Barrier]:
        call = self._leave()
        if call is None:
            return ()
        if call.parent is None:
            return runs.end(call, error)
        if error is None:
            draft_return(call, None)
        else:
            draft_failure(call, error)
        return ()
