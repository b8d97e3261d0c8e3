"""A pipeline: settings, plugins, a store and its writer. `wakelog.run` keeps some of its own."""

import atexit
import os
import weakref
from collections.abc import Mapping
from typing import Any, Self, Unpack

from wakelog import settings as settings_module
from wakelog.bus.chain import Chain
from wakelog.bus.writer import Writer
from wakelog.journal.reader import Journal, program_name
from wakelog.model.values import Pseudonyms
from wakelog.reading.trace import Progress, no_progress
from wakelog.recording.importing import Imported, import_trace
from wakelog.recording.program import Program, this_program
from wakelog.recording.scope import RunScope
from wakelog.settings import Options

PSEUDONYM_KEY_NAME = "key:pseudonyms"
_DEFAULT_PIPELINES_KEPT = 8

_pipelines: weakref.WeakSet["Pipeline"] = weakref.WeakSet()
_defaults: dict[str, "Pipeline"] = {}


class Pipeline:
    """Loads its plugins at once, and touches the journal only when a run starts."""

    def __init__(self, **options: Unpack[Options]) -> None:
        from wakelog.plugin import loading, pinning

        self.settings = settings = settings_module.resolve(options)
        policies, policy_facts = pinning.load_policies(settings)
        filters, observers = (
            [loading.load(kind, each, settings) for each in loading.chosen(settings, kind)]
            for kind in ("filters", "observers")
        )
        self.chain = Chain(settings.project, filters, policies, observers)
        self.active_plugins = {
            "filters": [plugin.name for plugin in filters],
            **policy_facts,
        }
        self.store = loading.open_store(settings, read_only=False)
        self.journal = Journal(self.store)
        self.writer = Writer(self.chain, self.store)
        self._program: Program | None = None
        self._key = settings.pseudonym_key.encode() if settings.pseudonym_key else None
        self._spare_key = os.urandom(32)
        _pipelines.add(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(
        self, name: str | None = None, *, metadata: Mapping[str, Any] | None = None
    ) -> RunScope:
        """A new run, even inside another."""
        return RunScope(lambda: self, name, metadata, nests=False)

    def close(self) -> None:
        """Sync all that is buffered and, unless a run is still open, let go of the journal."""
        self.writer.flush()
        if self.writer.idle:
            self.store.close()

    def program(self) -> Program:
        """This process's program, whose descriptor is in the journal from now on."""
        if self._program is None:
            program = this_program(self.settings.project, self.chain.sites.name)
            self.store.keep(program_name(program.digest), program.descriptor)
            self._program = program
        return self._program

    def pseudonyms(self, run_id: str, *, write: bool = True) -> Pseudonyms:
        """A journal gets its key at first use. Without `write`, that is left to a later call."""
        if self._key is None and write:
            self._key = self.store.keep(PSEUDONYM_KEY_NAME, self._spare_key)
        key = self._key or self.store.fetch(PSEUDONYM_KEY_NAME) or self._spare_key
        return Pseudonyms(key, run_id)

    def import_trace(
        self, path: str | os.PathLike[str], progress: Progress = no_progress
    ) -> Imported:
        """Bring a `touba-trace-v1` file into the journal, whole or not at all."""
        return import_trace(self, path, progress)


def run(
    name: str | None = None,
    *,
    metadata: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> RunScope:
    """Record a block as one run. Inside another run it is a nested scope, with that run's settings.

    `metadata` is recorded with the start, scrubbed like any captured value.
    """
    return RunScope(lambda: default_pipeline(options), name, metadata, nests=True)


def default_pipeline(options: Options) -> Pipeline:
    """One pipeline for each combination of options, variables and working folder."""
    key = _fingerprint([options, settings_module.variables(), os.path.abspath(os.curdir)])  # noqa: PTH100
    if (pipeline := _defaults.get(key)) is None:
        for old_key, old in list(_defaults.items())[:-_DEFAULT_PIPELINES_KEPT]:
            if old.writer.idle:
                _defaults.pop(old_key, None)
                old.close()
        pipeline = _defaults.setdefault(key, Pipeline(**options))
    return pipeline


def pipeline_for_stray_tool() -> Pipeline:
    """A call that lost its context most likely belongs with the only pipeline that is in use."""
    busy = _busy_pipelines()
    return busy[0] if len(busy) == 1 else default_pipeline({})


def some_run_is_open() -> bool:
    return bool(_busy_pipelines())


def _busy_pipelines() -> list[Pipeline]:
    return [pipeline for pipeline in list(_pipelines) if pipeline.writer.has_open_runs]


def _fingerprint(value: Any) -> str:
    """Plain settings count by value. A plugin object counts by identity, and is kept alive."""
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_fingerprint, value))}]"
    plain = isinstance(value, str | int | float | os.PathLike | None)
    return repr(value) if plain else f"<{id(value)}>"


@atexit.register
def _close_all() -> None:
    for pipeline in list(_pipelines):
        pipeline.close()
