"""The recorders that `wakelog.run`, the adapters and tools outside any run share."""

import os
import weakref
from typing import Any

from wakelog.base.shelter import sheltered
from wakelog.bus.observers import Observer
from wakelog.config import loading, settings
from wakelog.config.settings import Options, Settings
from wakelog.runtime import children
from wakelog.runtime.recorder import Recorder

_RECORDERS_KEPT = 8

_by_fingerprint: dict[str, Recorder] = {}
_observers: weakref.WeakValueDictionary[str, Observer] = weakref.WeakValueDictionary()
_known_journals: dict[Any, Any] = {}  # The stores note their journals here, which outlasts them.


def default_recorder(options: Options) -> Recorder:
    """Return the one recorder for these options, the present variables and the working folder."""
    if parent := children.parent:
        if not options and (inherited := parent.settings.recorder()):
            return inherited
        options = parent.options(options)
    key = _fingerprint([options, settings.variables(), os.getcwd()])  # noqa: PTH109
    return _by_fingerprint.get(key) or sheltered(_new_recorder, key, options)


def _new_recorder(key: str, options: Options) -> Recorder:
    for old_key, old in list(_by_fingerprint.items())[:-_RECORDERS_KEPT]:
        if old.is_idle:
            _by_fingerprint.pop(old_key, None)
            old.close()
    recorder = Recorder(settings.resolve(options), _shared_observer)
    if remember_in := getattr(recorder.store, "remember_in", None):
        remember_in(_known_journals)
    recorder.program()  # It is described once, and that is best done in the same shelter.
    return _by_fingerprint.setdefault(key, recorder)


def _shared_observer(chosen: object, given: Settings) -> Observer:
    """Return the one observer with this table of settings, whatever the other settings are."""
    anywhere = _fingerprint([chosen, given.plugins.get(loading.name_of(chosen)), given.project])
    here = anywhere + _fingerprint(given.store)
    if observer := _observers.get(anywhere) or _observers.get(here):
        return observer
    observer = Observer(chosen, given)
    if not observer.plugin.is_one_per_journal:
        return _observers.setdefault(anywhere, observer)
    return observer if given.store == "memory" else _observers.setdefault(here, observer)


def _fingerprint(value: Any) -> str:
    """Plain settings count by value. A plugin object counts by identity, and is kept alive."""
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_fingerprint, value))}]"
    plain = isinstance(value, str | int | float | os.PathLike | None)
    return repr(value) if plain else f"<{id(value)}>"
