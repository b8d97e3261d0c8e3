"""Child processes: they record runs of their own, with the settings and labels of their parent's.

A child that fell back on its defaults would use another journal, whose guard knows no effect of the
parent's, and would scrub with fewer policies.
"""

import functools
import os
import uuid
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
lazy import pickle

from msgspec.structs import asdict, replace

from wakelog.base.errors import SettingsError, ToolRefused
from wakelog.base.interrupts import raise_if_interrupt
from wakelog.base.shelter import sheltered
from wakelog.config.project import own_file
from wakelog.config.settings import Options, merged
from wakelog.journal.store import Store
from wakelog.runtime import limits, otel, rerunning
from wakelog.runtime.blocks import open_tenants
from wakelog.runtime.calls import Call, inside, program
from wakelog.runtime.carrying import carry, running
from wakelog.runtime.recorder import Recorder
from wakelog.runtime.started_threads import start
from wakelog.runtime.terms import Handoff, Terms

_POOL_METHODS = (
    "apply_async",
    "map",
    "map_async",
    "starmap",
    "starmap_async",
    "imap",
    "imap_unordered",
)
_UNSENT = object()  # This stands for a setting that could not be sent to the child.


class _SentSettings:
    """A recorder's settings on their way to a child. One that cannot travel breaks no pool."""

    def __init__(self, recorder: Recorder) -> None:
        self.token = uuid.uuid4().hex
        self.recorder = weakref.ref(recorder)
        self.values = asdict(recorder.settings)

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self.token, self._pickled)

    @functools.cached_property
    def _pickled(self) -> dict[str, bytes]:
        """An observer that is an object stays behind, since its copy would report to nobody."""
        named = [each for each in self.values["observers"] if isinstance(each, str)]
        pickled = dict.fromkeys(self.values, b"")
        for name, value in (self.values | {"observers": named}).items():
            if value is not _UNSENT and not isinstance(value, Store):  # A copy is another journal.
                pickled[name] = _or_else(b"", pickle.dumps, value)
        return pickled


_sent: weakref.WeakKeyDictionary[Recorder, _SentSettings] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class _Received:
    """The settings as a child got them. They are unpickled only if the child records something."""

    token: str
    pickled: dict[str, bytes]

    def recorder(self) -> None:
        return None

    @functools.cached_property
    def values(self) -> dict[str, Any]:
        return {name: _or_else(_UNSENT, pickle.loads, each) for name, each in self.pickled.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self.token, self.pickled)


_latest: dict[str, _Received] = {}


def _received(token: str, pickled: dict[str, bytes]) -> _SentSettings | _Received:
    """A forked worker still has the very objects. Any other unpickles them once for many tasks."""
    if inherited := [each for each in list(_sent.values()) if each.token == token]:
        return inherited[0]
    if len(_latest) > 64:
        _latest.clear()
    return _latest.setdefault(token, _Received(token, pickled))


def _or_else(default: Any, function: Callable[[Any], Any], argument: Any) -> Any:
    try:
        return function(argument)
    except Exception as error:
        raise_if_interrupt(error)
        return default


@dataclass(frozen=True)
class Parent:
    """The run, in another process, for which this process works."""

    settings: _SentSettings | _Received
    handoff: Handoff
    run_ids: tuple[str, ...]  # That run and those above it. To kill any of them stops the child.
    is_stopped: bool = False  # The run was stopped, paused or out of budget when it sent the work.
    counted_sorts: frozenset[str] = frozenset()  # Its budgets count the calls of these sorts.

    def refuse_if_counted(self, target_ref: str) -> None:
        """A budget is counted in one process, so a child's call in no run would escape it."""
        if target_ref.partition(":")[0] in self.counted_sorts and not self.is_stopped:
            problem = f"the budget of run {self.handoff.run_id} cannot hold in a child process"
            advice = f"call {target_ref} inside the child's own wakelog.run(budget=...)"
            raise ToolRefused(f"{problem}; {advice}", "BudgetCannotHold")

    def options(self, own: Options) -> Any:
        """Return the parent's settings, with the child's own over them."""
        given = {name: value for name, value in own.items() if value is not None}
        values = self.settings.values
        options = values | given | merged(values, given)
        if "store" in given and "index" not in given:
            options["index"] = None  # The parent's file is the index of the parent's journal.
        if unsent := [name for name, value in options.items() if value is _UNSENT]:
            problem = f"the parent's run has a setting '{unsent[0]}' that cannot be sent to a child"
            raise SettingsError(f"{problem}; give it as text, or give it to wakelog.run here")
        return options

    def terms(self, own: Terms) -> Terms:
        """Return the terms with the parent's labels, unless they say whom else the run is for."""
        is_other = own.tenant is not None and str(own.tenant) != self.handoff.tenant
        return own if own.resume or own.handoff or is_other else replace(own, handoff=self.handoff)


parent: Parent | None = None


def tenant() -> str | None:
    """Return the tenant of a call that is in no run of this process."""
    return parent.handoff.tenant if parent else None


def _parent_of_a_child() -> Parent | None:
    call: Call | None = running() or program.call
    if call is None:
        return parent
    labels, run = call.inherited, call.run
    settings = _sent.get(run.recorder) or _sent.setdefault(
        run.recorder, _SentSettings(run.recorder)
    )
    handoff = Handoff(labels.tenant, labels.user, labels.session, run.id, otel.traceparent_of(run))
    is_stopped, counted_sorts = limits.is_stopped(call), limits.counted_sorts(call)
    return Parent(settings, handoff, run.killed_with, is_stopped, counted_sorts)


def _after_fork() -> None:
    global parent
    parent = _parent_of_a_child()


os.register_at_fork(after_in_child=_after_fork)


class _Task:
    """Work for a child. A pool's worker serves many runs, so each task brings its own parent."""

    def __init__(self, function: Callable[..., Any], *, serves_anyone: bool = False) -> None:
        self._function, self._parent = function, _parent_of_a_child()
        if serves_anyone and self._parent:
            self._parent = Parent(self._parent.settings, Handoff(), ())
        self._rerun = rerunning.mode_for_children()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        global parent
        parent, program.call = self._parent, None
        open_tenants.clear()  # A fork has copied these from the parent.
        start.set(None)
        rerunning.become_child(self._rerun)
        with inside(None):
            return self._function(*args, **kwargs)


@functools.cache
def carry_into_children() -> None:
    """Have each process of `multiprocessing`, and each task of a pool of them, take its parent."""
    with suppress(RuntimeError):  # These modules do not load while the interpreter shuts down.
        sheltered(_wrap_multiprocessing)


def _wrap_multiprocessing() -> None:
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing.pool import Pool, ThreadPool
    from multiprocessing.process import BaseProcess

    def starting(begin: Any, process: Any) -> Any:
        own = {name: value for name, value in vars(process).items() if name == "run"}
        process.run = _Task(process.run, serves_anyone=_is_a_librarys(process))
        try:
            return begin(process)
        finally:
            del process.run
            vars(process).update(own)

    def submitting(submit: Any, pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return submit(pool, _Task(function), *args, **kwargs)

    def mapping(method: Any, pool: Any, /, func: Any, *args: Any, **kwargs: Any) -> Any:
        task = carry(func) if isinstance(pool, ThreadPool) else _Task(func)
        return method(pool, task, *args, **kwargs)

    _wrap(BaseProcess, "start", starting)
    _wrap(ProcessPoolExecutor, "submit", submitting)
    for name in _POOL_METHODS:
        _wrap(Pool, name, mapping)


def _is_a_librarys(process: Any) -> bool:
    """A library's worker, such as joblib's, is started in one run and later serves others."""
    code = getattr(getattr(process, "_target", None) or process.run, "__code__", None)
    return code is not None and own_file(code.co_filename) is None


def _wrap(owner: type, name: str, around: Callable[..., Any]) -> None:
    method = getattr(owner, name)
    wrapper = functools.wraps(method)(lambda *args, **kwargs: around(method, *args, **kwargs))
    setattr(owner, name, wrapper)
