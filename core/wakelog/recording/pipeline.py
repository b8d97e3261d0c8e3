"""A pipeline: settings, plugins, a store and its writer. `wakelog.run` keeps some of its own."""

import atexit
import functools
import os
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

import msgspec

from wakelog import settings as settings_module
from wakelog.bus.chain import Chain
from wakelog.bus.quota import Quota
from wakelog.bus.writer import Writer
from wakelog.errors import SettingsError
from wakelog.governance.terms import TermOptions, Terms, checked
from wakelog.journal import approvals, entries, killswitch
from wakelog.journal.keys import Keys
from wakelog.journal.reader import Journal
from wakelog.journal.store import Claim
from wakelog.reading.trace import Progress, no_progress
from wakelog.recording import segments
from wakelog.recording.importing import Imported, import_spans, import_trace
from wakelog.recording.program import Program, this_program
from wakelog.recording.scope import RunScope
from wakelog.recording.snapshot import pseudonym_of
from wakelog.settings import Options, Settings

if TYPE_CHECKING:
    from wakelog.otel.observed import ObservedSpan
    from wakelog.plugin.loading import Plugin

_DEFAULT_PIPELINES_KEPT = 8

_pipelines: weakref.WeakSet["Pipeline"] = weakref.WeakSet()
_defaults: dict[str, "Pipeline"] = {}


class Pipeline:
    """Loads its plugins at once, and touches the journal only when a run starts."""

    def __init__(self, **options: Unpack[Options]) -> None:
        from wakelog.plugin import loading, pinning

        self.settings = settings = settings_module.resolve(options)
        policies, self.policy_facts = pinning.load_policies(settings)
        chosen = loading.chosen(settings, "observers")
        observers = [loading.load("observers", each, settings) for each in chosen]
        self.filters = functools.cache(functools.partial(_filters, settings))
        self.filters(settings.pure_function_detail)
        self.chain = Chain(settings.project, self.filters, policies, observers)
        self.store = loading.open_store(settings, read_only=False)
        self.journal = Journal(self.store)
        self.quota = Quota(settings.quota_bytes, self.store)
        self.writer = Writer(self.chain, self.store, self.quota)
        self._keys: Keys | None = None
        # Names of entries that the store has. The keys tell one journal from the next.
        self.known_entries: set[tuple[Keys, str]] = set()
        _pipelines.add(self)
        for observer in observers:
            observer.hooks.wakelog_open(journal=self.journal)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, name: str | None = None, **terms: Unpack[TermOptions]) -> RunScope:
        """A run of its own, even inside another."""
        return RunScope(lambda: self, name, checked(terms, Terms), {}, nests=False)

    def approve(self, run: str, name: str | None = None, *, by: str | None = None) -> str:
        """Approve what a paused run waits for. `name` is needed only if there are several."""
        return self._decide(run, name, True, by)

    def reject(self, run: str, name: str | None = None, *, by: str | None = None) -> str:
        return self._decide(run, name, False, by)

    def _decide(self, run: str, name: str | None, approved: bool, by: str | None) -> str:
        scrubbed = by and self.chain.redaction.name(by)
        run_id = self.journal.find(run)
        asked = approvals.asked_in(self.journal.trace(run_id).segments[-1].chunks())
        return approvals.decide(self.store, run_id, name, asked, approved, scrubbed)

    def kill(self, run: str | None, *, on: bool = True) -> None:
        """Turn the kill switch for one run, in any process, or with None for all runs."""
        killswitch.turn(self.store, None if run is None else self.journal.find(run), on=on)

    def close(self) -> None:
        """Sync all that is buffered and, unless a run is still open, let go of the journal."""
        self.writer.flush()
        if self.writer.idle:
            self.chain.close_observers()
            self.store.close()

    def check_nested(self, options: Options) -> None:
        """A nested block has its run's settings. To ignore these could pay twice, or leak."""
        from wakelog.plugin.loading import name_of

        own, active, store = self.settings, self.policy_facts["policies"], options.get("store")
        policies, tables = options.get("policies") or (), options.get("plugins") or {}
        adds_one = any(name_of(each) not in active for each in policies)
        alters_one = any(tables[n] != own.plugins.get(n, {}) for n in active if n in tables)
        if store is not None and settings_module.store_location(store, Path()) != own.store:
            problem = "another store"
        elif adds_one or alters_one:
            problem = "other policies"
        else:
            return
        advice = "set that for the outer run, as in [tool.wakelog], or use Pipeline(...).run()"
        raise SettingsError(f"this block asks for {problem} than the run around it has; {advice}")

    def program(self) -> Program:
        return this_program(self.settings.project, self.chain.sites.name)

    def prepare(self) -> Keys:
        """Before each run, since the journal may be a new one: it gets keys, and our descriptor."""
        keys = Keys.of(self.store)
        if keys is None or keys != self._keys:
            program = self.program()
            described = Claim(entries.PROGRAM + program.digest, None, program.descriptor)
            receipt = self.store.append((), [Keys().claim, described], sync=True)
            self.quota.note(receipt.stored_bytes)
            keys = self._keys = Keys(receipt.held[0] or b"", keys.moved_in if keys else ())
        return keys

    def pseudonym(self, run: str, value: Any) -> str | None:
        """What stands for `value` in a run, archived or not. None if it cannot be read whole."""
        from wakelog.journal.archiving import holder_of

        with holder_of(self.journal, run) as journal:
            run_id = journal.find(run)
            keys = Keys.of(self.store) or Keys()
            pseudonyms = segments.pseudonyms_of(journal, run_id, keys, self.settings.pseudonym_key)
        return pseudonym_of(value, pseudonyms)

    def import_trace(
        self, path: str | os.PathLike[str], progress: Progress = no_progress
    ) -> Imported:
        """Bring a `touba-trace-v1` file into the journal, whole or not at all."""
        return import_trace(self, path, progress)

    def import_spans(self, spans: Sequence["ObservedSpan"]) -> Imported:
        """Record the spans of one OpenTelemetry trace as a run that was observed, not gated."""
        return import_spans(self, spans)


class RunOptions(TermOptions, Options, total=False):
    pass


def run(name: str | None = None, **options: Unpack[RunOptions]) -> RunScope:
    """Record a block as one run. Inside another run it is a nested scope, with that run's settings.

    `metadata` is recorded with the start, scrubbed like any captured value.
    """
    terms, rest = split_options(options)
    return RunScope(lambda: default_pipeline(rest), name, terms, rest, nests=terms.resume is None)


def split_options(options: RunOptions) -> tuple[Terms, Options]:
    rest: Any = dict(options)
    given = {key: rest.pop(key) for key in options if key in Terms.__struct_fields__}
    return checked(given, Terms), rest


def default_pipeline(options: Options) -> Pipeline:
    """One pipeline for each combination of options, variables and working folder."""
    key = _fingerprint([options, settings_module.variables(), os.getcwd()])  # noqa: PTH109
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


def _filters(settings: Settings, detail: str) -> list["Plugin"]:
    """A resumed run keeps the level of detail that it began with."""
    from wakelog.plugin import loading

    settings = msgspec.structs.replace(settings, pure_function_detail=detail)
    return [loading.load("filters", each, settings) for each in loading.chosen(settings, "filters")]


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
def close_idle_pipelines() -> None:
    """The others are synced."""
    for pipeline in list(_pipelines):
        pipeline.close()
