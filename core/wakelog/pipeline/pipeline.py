"""`Pipeline`, `Run` and `wakelog.run`: a recorder and its runs, as users hold them."""

import os
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self, Unpack

import msgspec

from wakelog.api.runs import RunBlock
from wakelog.base.errors import NotFound
from wakelog.base.shelter import sheltered
from wakelog.bus.barrier import Waits
from wakelog.bus.blocks import Block
from wakelog.config import settings
from wakelog.config.settings import Options
from wakelog.format.documents import Progress, no_progress
from wakelog.format.jsontext import JsonObject
from wakelog.format.snapshot import pseudonym_of
from wakelog.journal import approvals
from wakelog.journal.keys import Keys
from wakelog.pipeline import killing, resolving
from wakelog.pipeline.closing import close_pause, framework_pause_of
from wakelog.pipeline.opening import holder_of
from wakelog.query.journal import Journal
from wakelog.runtime import limits, runs, segments
from wakelog.runtime.defaults import default_recorder
from wakelog.runtime.recorder import Recorder
from wakelog.runtime.run_state import RunState
from wakelog.runtime.terms import RunOptions, TermOptions, Terms, checked, split_options
lazy from wakelog.ingest.traces import Imported, import_spans, import_trace
lazy from wakelog.pipeline import erasure
lazy from wakelog.query.filters import FilterOptions

if TYPE_CHECKING:
    from wakelog.ingest.spans import ObservedSpan

_journals: weakref.WeakKeyDictionary[Recorder, Journal] = weakref.WeakKeyDictionary()


class Pipeline:
    """One journal with its settings and plugins. Several pipelines can live in one process."""

    def __init__(self, **options: Unpack[Options]) -> None:
        self._hold(sheltered(lambda: Recorder(settings.resolve(options))))

    @classmethod
    def around(cls, recorder: Recorder) -> Self:
        pipeline = cls.__new__(cls)
        pipeline._hold(recorder)
        return pipeline

    def _hold(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.settings = recorder.settings
        self.store = recorder.store

    @property
    def journal(self) -> Journal:
        """The pipelines around one recorder share one journal, and so one index."""
        if (journal := _journals.get(self.recorder)) is None:
            journal = _journals.setdefault(self.recorder, Journal(self.store, self.settings))
        return journal

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Sync all that is buffered and, unless a run is still open, let go of the journal."""
        self.recorder.close()
        self.journal.close_index()

    def run(self, name: str | None = None, **terms: Unpack[TermOptions]) -> RunScope:
        """Record a block as a run of its own, even inside another run."""
        block = RunBlock(lambda: self.recorder, name, checked(terms, Terms), {}, may_nest=False)
        return RunScope(block, self)

    def approve(self, run: str, name: str | None = None, *, by: str | None = None) -> str:
        """Approve what a paused run waits for. `name` is needed only if there are several."""
        return self._decide(run, name, by, approved=True)

    def reject(self, run: str, name: str | None = None, *, by: str | None = None) -> str:
        """Reject what a paused run waits for. If a framework has paused it, the run ends."""
        return self._decide(run, name, by, approved=False)

    def _decide(self, run: str, name: str | None, by: str | None, *, approved: bool) -> str:
        by = self.recorder.scrubber.decider(by)
        run_id = self.journal.find(run)
        if name is None and (pause_ref := framework_pause_of(self.journal, run_id)):
            if approved:
                raise NotFound(f"approve run {run_id} in its framework", "ApprovalNotFound")
            close_pause(self.recorder, run_id, by, rejected=True)
            return pause_ref
        asked = approvals.asked_in(self.journal.trace(run_id).segments[-1].chunks())
        return approvals.decide(self.store, run_id, name, asked, by, approved=approved)

    def kill(self, run: str | None, *, on: bool = True, by: str | None = None) -> None:
        """Turn the kill switch for one run, in any process, or with None for all runs.

        A run that is paused ends at once, since nothing may ever resume it. With `by`, a run named
        `kill-run` records who turned it on.
        """
        run_id = None if run is None else self.journal.find(run)
        killing.kill(self.recorder, self.journal, run_id, by, on=on)

    def resolve(self, effect: str, *, applied: bool, by: str, comment: str | None = None) -> str:
        """Record what became of an effect in doubt, and return the id of that record's run."""
        return resolving.resolve(
            self.recorder, self.journal, effect, applied=applied, by=by, comment=comment
        )

    def erase(
        self,
        *runs: str,
        by: str,
        reason: str | None = None,
        content_only: bool = False,
        archives: bool = False,
        apply: bool = False,
        **filters: Unpack[FilterOptions],
    ) -> erasure.ErasureReport:
        """Erase runs for good, by their ids or by filters. Without `apply`, only report."""
        request = erasure.Request(runs, filters, by, reason, content_only, archives, apply)
        return erasure.erase(self.journal, self.settings, self.recorder.scrubber, request)

    def pseudonym(self, run: str, value: Any) -> str | None:
        """Return what stands for `value` in a run, or None if the value cannot be read whole."""
        with holder_of(self.journal, run) as journal:
            run_id = journal.find(run)
            keys = Keys.of(self.store) or Keys()
            pseudonyms = segments.pseudonyms_of(journal, run_id, keys, self.settings.pseudonym_key)
        return pseudonym_of(value, pseudonyms)

    def import_trace(
        self, path: str | os.PathLike[str], progress: Progress = no_progress
    ) -> Imported:
        """Bring a `touba-trace-v1` file into the journal, whole or not at all."""
        return import_trace(self.recorder, path, progress)

    def import_spans(self, spans: Sequence[ObservedSpan]) -> Imported:
        """Record the spans of one OpenTelemetry trace as a run that was observed, not gated."""
        return import_spans(self.recorder, spans)


class Run:
    """What `with wakelog.run(...) as run` gives. While recording is off it records nothing."""

    def __init__(self, pipeline: Pipeline, state: RunState | None) -> None:
        self._state = state
        self.pipeline = pipeline
        self.id = state.id if state else runs.new_run_id()
        # These two are for the program that hosts the run, and are never stored.
        self.result: Any = None
        self.messages: list[JsonObject] = state.messages if state else []

    @property
    def ending(self) -> JsonObject:
        """The `status` and the `reason` with which the run ended. It is empty until then."""
        ending = self._state and self._state.ending
        return msgspec.structs.asdict(ending) if ending else {}

    @property
    def reference(self) -> JsonObject:
        """The `touba-trace-reference-v1` of this segment, once it has ended."""
        number = self._state.buffer.segment.number if self._state else 0
        return self.pipeline.journal.reference(self.id, number)

    def cancel(self) -> None:
        """Refuse every later call of the run, from any thread. What is running may finish."""
        if self._state and (root := self._state.root):
            limits.cancel(root)


def handle_of(state: RunState, pipeline: Pipeline | None = None) -> Run:
    """Return the one `Run` that the blocks of a run all give."""
    with state.lock:
        state.handle = state.handle or Run(pipeline or Pipeline.around(state.recorder), state)
    handle: Run = state.handle
    return handle


class RunScope(Block):
    """The block that `wakelog.run` returns, for `with` and for `async with`."""

    def __init__(self, block: RunBlock, pipeline: Pipeline | None = None) -> None:
        self._block = block
        self._pipeline = pipeline

    def __enter__(self) -> Run:  # type: ignore[override]
        super().__enter__()
        return self._run

    async def __aenter__(self) -> Run:  # type: ignore[override]
        await super().__aenter__()
        return self._run

    def entering(self) -> Waits:
        yield from self._block.entering()
        self._run = self._handle(self._block)

    def leaving(self, error: BaseException | None) -> Waits:
        return self._block.leaving(error)

    def _handle(self, block: RunBlock) -> Run:
        if block.run is not None:
            return handle_of(block.run, self._pipeline)
        return Run(self._pipeline or Pipeline.around(block.find_recorder()), None)


def run(name: str | None = None, **options: Unpack[RunOptions]) -> RunScope:
    """Record a block as one run. Inside another run it is a nested scope, with that run's settings.

    `metadata` is recorded with the start, scrubbed like any captured value.
    """
    terms, given = split_options(options)
    may_nest = terms.resume is None
    return RunScope(
        RunBlock(lambda: default_recorder(given), name, terms, given, may_nest=may_nest)
    )
