"""`wakelog.rerun`: a block that is recorded as a new run, and answered from an old one."""

import os
from contextlib import suppress
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Unpack

from wakelog.api.runs import RunBlock
from wakelog.base.errors import Diverged, NotFound, SettingsError, StorageError
from wakelog.bus.barrier import Waits
from wakelog.bus.errands import errand
from wakelog.format.values import Pseudonyms
from wakelog.journal.keys import Keys
from wakelog.pipeline.opening import holder_of
from wakelog.pipeline.pipeline import RunScope
from wakelog.query.journal import Journal
from wakelog.reruns.answering import Rerun
from wakelog.reruns.tapes import Tape, read_tape, tape_of
from wakelog.runtime import failures, rerunning, segments
from wakelog.runtime.defaults import default_recorder
from wakelog.runtime.recorder import Recorder
from wakelog.runtime.terms import RunOptions, split_options


def rerun(
    record: str | os.PathLike[str], *, live_models: bool = False, **options: Unpack[RunOptions]
) -> RunScope:
    """Run a block again, with its tools and its models answered from a run or a tape.

    No tool's body runs, and only with `live_models` does a client's request leave. The block raises
    `Diverged` if it asks for other calls than the record holds.
    """
    return _RerunScope(record, live_models, options)


class _RerunScope(RunScope):
    _rerun: Rerun | None = None

    def __init__(
        self, record: str | os.PathLike[str], live_models: bool, options: RunOptions
    ) -> None:
        if not isinstance(live_models, bool):
            raise SettingsError("live_models must be True or False")
        if options.get("resume"):
            raise SettingsError("a rerun is a new run, and cannot resume one")
        self._record, self._live_models, self._options = record, live_models, options
        self._settings = split_options(options)[1]

    def entering(self) -> Waits:
        recorder, tape, pseudonyms = yield from errand(self._load)
        metadata = {**(self._options.get("metadata") or {}), "rerun_of": tape.run_id}
        terms, _ = split_options(self._options | {"metadata": metadata})
        super().__init__(RunBlock(lambda: recorder, tape.name, terms, {}, may_nest=False))
        self._rerun = Rerun(tape, recorder.scrubber, pseudonyms, self._live_models)
        self._outer = rerunning.of_context.get()
        rerunning.of_context.set(self._rerun)
        rerunning.open_reruns.append(self._rerun)
        rerunning.tell_children()
        yield from super().entering()
        if run := self._block.run:
            run.stands_for_block = tape.name

    def leaving(self, error: BaseException | None) -> Waits:
        """A program may have caught `Diverged`, and may then have failed in its own way."""
        if (rerun := self._rerun) is None:
            return
        if error is None or failures.is_clean_exit(error):
            with suppress(Diverged):
                rerun.check_end()
        is_outranked = error is not None and failures.is_cancellation(error)
        failure = None if is_outranked else rerun.failure
        with suppress(ValueError):
            rerunning.open_reruns.remove(rerun)
        rerunning.tell_children()
        rerunning.of_context.set(self._outer)
        yield from super().leaving(failure or error)
        self._rerun = None
        if failure and failure is not error:
            raise failure

    def _load(self) -> tuple[Recorder, Tape, Pseudonyms]:
        _patch_clients()
        recorder, name = default_recorder(self._settings), os.fspath(self._record)
        pseudonyms = Keys().pseudonyms("", None)
        is_file = os.path.isfile(name) or name.endswith((".json", ".tape"))  # noqa: PTH113
        if is_file or not isinstance(self._record, str):
            return recorder, read_tape(Path(name)), pseudonyms
        try:
            with holder_of(Journal(recorder.store, recorder.settings), name) as journal:
                run_id = journal.find(name)
                with suppress(SettingsError, StorageError):  # These only tell hidden values apart.
                    keys, key = Keys.of(recorder.store) or Keys(), recorder.settings.pseudonym_key
                    pseudonyms = segments.pseudonyms_of(journal, run_id, keys, key)
                return recorder, tape_of(journal.trace(run_id)), pseudonyms
        except NotFound as error:
            if "store" not in self._settings:
                raise
            hint = "a rerun reads the `store` that it is given, so leave that out or use a tape"
            raise NotFound(f"{error}; {hint}", error.code) from None


def _patch_clients() -> None:
    """Each entry point bears the name of a client's package, which need not be attached."""
    for point in entry_points(group="wakelog.clients"):
        if find_spec(point.name):
            point.load()()
