"""The block of `wakelog.run`: a run of its own, or a nested scope of the run around it."""

import copy
from collections.abc import Callable
from functools import partial

from wakelog.base.forking import notice_fork
from wakelog.base.suspension import SUSPENDED
from wakelog.bus.barrier import Waits
from wakelog.bus.blocks import Block
from wakelog.bus.errands import errand
from wakelog.config import settings
from wakelog.format.payloads import Labelled
from wakelog.runtime import children, labels, runs, started_threads, stragglers
from wakelog.runtime.blocks import BlockCall
from wakelog.runtime.calls import Call, current, enclosing, start_call
from wakelog.runtime.recorder import Recorder
from wakelog.runtime.run_state import RunState
from wakelog.runtime.targets import target
from wakelog.runtime.terms import Terms


class RunBlock(Block):
    """`run` is set once the block is entered, unless recording is off."""

    def __init__(
        self,
        find_recorder: Callable[[], Recorder],
        name: str | None,
        terms: Terms,
        options: settings.Options,
        *,
        may_nest: bool,
    ) -> None:
        """`options` are the settings that the block asks for, which a run around it must have."""
        self.find_recorder = find_recorder
        self.run: RunState | None = None
        self._name = name
        self._terms = terms
        self._options = options
        self._may_nest = may_nest
        self._call: BlockCall | None = None

    def entering(self) -> Waits:
        notice_fork()
        if current.get() is None:
            terms = self._terms
            started_threads.note_job(terms.tenant, is_handed_off=terms.handoff is not None)
        parent, self.run = enclosing(must_know=False), None
        if self._may_nest and parent and parent.run.takes_nested_blocks:
            self.run = parent.run
            self._enter_nested(parent)
        elif parent is not SUSPENDED and not settings.recording_is_off():
            opening = yield from errand(lambda: runs.look_up(self.find_recorder(), self._terms))
            inherited = self._may_nest and children.parent and children.parent.terms(self._terms)
            self._call = root = runs.drafted(opening, self._name, inherited or self._terms)
            opening.recorder.adopt(root.run)
            started_threads.note_opened(self, root)
            root.enter()
            yield from runs.await_start(root)
            self.run = root.run

    def _enter_nested(self, parent: Call) -> None:
        run, recorder, terms = parent.run, parent.run.recorder, self._terms
        if self._options:
            recorder.check_nested(self._options)
        if run.stands_for_block == (self._name or "main") and parent is run.root:
            assert isinstance(parent, BlockCall)
            run.stands_for_block = None
            parent.impose(terms)
        elif run.buffer.is_recording:
            scope = target(f"function:{recorder.program().module}/{self._name or 'run'}")
            data = labels.describe(terms, run, facts := Labelled())
            text = run.buffer.snapshot(data) if data else None
            self._call = call = start_call(BlockCall, parent, scope, text, facts)
            call.impose(terms)
            call.draft_own_run = partial(stragglers.run_for_block, name=self._name, terms=terms)
            started_threads.note_opened(self, call)
            call.enter()

    def step_out(self) -> None:
        """Take the running code out of the block, which is to be left from elsewhere."""
        if self._call:
            self._call.leave()

    def leaving(self, error: BaseException | None) -> Waits:
        """A block that was stopped does not end quietly, even if its code has caught the error."""
        if (call := self._call) is None:
            return
        call.leave()
        started_threads.note_closed(self)
        notice_fork()
        if call.parent is not None:
            call = self._leave_nested(call, error)
        if self.run is None:  # A run that could not start does not wait for its end.
            runs.draft_terminal(call, error)
        elif call.parent is None:
            yield from runs.end(call, error)
        self._call = None
        if error is None and call.stop:
            raise copy.copy(call.stop)

    def _leave_nested(self, call: BlockCall, error: BaseException | None) -> BlockCall:
        """Return the block itself, or else the run of its own that it has become."""
        if error is not None and not call.run.is_open:
            call.reopened()
        call.draft_own_run = None
        if not call.has_ended:
            call.lift_terms()
            call.end(error or call.stop)
        return call.own_run or call
