"""A recorder: the plugins, the store and the bus that one set of settings asks for."""

import atexit
import weakref
from collections.abc import Collection
from pathlib import Path

from wakelog.base.errors import SettingsError
from wakelog.base.forking import renew_after_forks
from wakelog.bus.buffer import Buffer
from wakelog.bus.encoder import Encoder
from wakelog.bus.filters import Filters
from wakelog.bus.observers import Observer, ObserverOf, Observers
from wakelog.bus.stages import Stages
from wakelog.bus.writer import Writer
from wakelog.config import loading, pinning
from wakelog.config.settings import Options, Settings, store_location
from wakelog.journal import entries, killswitch, older_effects
from wakelog.journal.keys import Keys
from wakelog.journal.quota import Quota
from wakelog.journal.reader import Journal
from wakelog.journal.store import Claim
from wakelog.redaction.scrubber import Scrubber
from wakelog.runtime.program import Program, this_program
from wakelog.runtime.run_state import RunState

_recorders: weakref.WeakSet[Recorder] = weakref.WeakSet()


class Recorder:
    """A recorder loads its plugins at once, and touches the journal only when a run starts."""

    def __init__(self, settings: Settings, observer_of: ObserverOf = Observer) -> None:
        self.settings = settings
        self.service_name = settings.project.name
        policies, self.policy_facts = pinning.load_policies(settings)
        self.allows_content = pinning.allows_content()
        self.observers = Observers(settings, observer_of)
        self.scrubber = Scrubber(policies)
        self.filters = Filters(settings, self.scrubber.name)
        self.encoder = Encoder(settings.project, self.scrubber.name)
        self.store = loading.open_store(settings, read_only=False)
        self.journal = Journal(self.store)
        self.quota = Quota(settings.quota_bytes, self.store)
        self._watcher = _Watcher(self.quota)
        stages = Stages(self.filters, self.scrubber, self.encoder, self.observers)
        self.writer = Writer(stages, self.store, self._watcher)
        # The store must stay alive while an attempt is open. Each has a reference to its driver.
        self.attempts: dict[object, weakref.ref[object]] = {}
        # These entries are known to be in the store. The keys tell one journal from the next.
        self.known_entries: set[tuple[Keys, str]] = set()
        self._older_effects: dict[Keys, older_effects.OlderEffects] = {}
        self._keys: Keys | None = None
        _recorders.add(self)
        renew_after_forks(self)
        self.observers.open(self.journal)

    @property
    def is_idle(self) -> bool:
        return self.writer.is_idle and not self.attempts

    def renew_after_fork(self) -> None:
        self.attempts = {}

    def adopt(self, run: RunState) -> None:
        self._watcher.runs[run.buffer] = run
        self.writer.adopt(run.buffer)

    def forget(self, run: RunState) -> None:
        self._watcher.runs.pop(run.buffer, None)

    def program(self) -> Program:
        return this_program(self.settings.project, self.scrubber.name)

    def journal_keys(self) -> Keys:
        """Return the journal's keys. A new journal first gets keys, and our descriptor."""
        keys = Keys.of(self.store)
        if keys is None or keys != self._keys:
            program = self.program()
            described = Claim(entries.PROGRAM + program.digest, None, program.descriptor)
            receipt = self.store.append((), [Keys().claim, described], sync=True)
            self.quota.note(receipt.stored_bytes)
            keys = self._keys = Keys(receipt.held[0] or b"", keys.moved_in if keys else ())
        return keys

    def older_effects(self, keys: Keys) -> older_effects.OlderEffects:
        if (older := self._older_effects.get(keys)) is None:
            older = self._older_effects[keys] = older_effects.kept_in(self.store)
        return older

    def check_nested(self, options: Options) -> None:
        """Refuse a nested block whose options, if they were ignored, could pay twice or leak."""
        own, active, store = self.settings, self.policy_facts.policies or [], options.get("store")
        policies, tables = options.get("policies") or (), options.get("plugins") or {}
        adds_one = any(loading.name_of(each) not in active for each in policies)
        alters_one = any(tables[n] != own.plugins.get(n, {}) for n in active if n in tables)
        if store is not None and store_location(store, Path()) != own.store:
            problem = "another store"
        elif adds_one or alters_one:
            problem = "other policies"
        else:
            return
        advice = "set that for the outer run, as in [tool.wakelog], or use Pipeline(...).run()"
        raise SettingsError(f"this block asks for {problem} than the run around it has; {advice}")

    def close(self) -> None:
        """Sync all that is buffered and, unless a run is still open, let go of the journal."""
        self.writer.flush()
        if self.is_idle:
            self.observers.close()
            self.store.close()


class _Watcher:
    """Applies the kill switch and the quota to the open runs of each commit."""

    probe = killswitch.PROBE

    def __init__(self, quota: Quota) -> None:
        self.runs: dict[Buffer, RunState] = {}
        self._quota = quota

    def committed(
        self, buffers: Collection[Buffer], probed: bytes | None, stored_bytes: int
    ) -> None:
        has_room = self._quota.note(stored_bytes)
        if has_room and probed is None:
            return
        for run in filter(None, map(self.runs.get, buffers)):
            if probed and (scope := killswitch.scope_for(run.killed_with, probed)):
                run.kill_scope = scope
            if not has_room and run.buffer.is_recording:
                run.buffer.fail(self._quota.error())


def busy_recorders() -> list[Recorder]:
    """Return the recorders of this process that have an open run."""
    return [recorder for recorder in list(_recorders) if recorder.writer.has_open_runs]


@atexit.register
def close_idle_recorders() -> None:
    """Sync every recorder, and close those that have no open run."""
    for recorder in list(_recorders):
        recorder.close()
