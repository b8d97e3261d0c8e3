"""Wakelog: a flight recorder for AI agents. Each name is imported when it is first used."""

# ruff: noqa: I001

from wakelog.base.shelter import sheltered as _sheltered

# Runs and their terms
lazy from wakelog.pipeline.pipeline import Pipeline as Pipeline
lazy from wakelog.pipeline.pipeline import Run as Run
lazy from wakelog.pipeline.pipeline import run as run
lazy from wakelog.pipeline.rerunning import rerun as rerun
lazy from wakelog.runtime.terms import Budget as Budget
lazy from wakelog.runtime.terms import Job as Job
lazy from wakelog.runtime.carrying import carry as carry

# Web services and their workers
lazy from wakelog.pipeline.middleware import AsgiMiddleware as AsgiMiddleware
lazy from wakelog.pipeline.middleware import WsgiMiddleware as WsgiMiddleware
lazy from wakelog.pipeline.middleware import Request as Request
lazy from wakelog.api.handoff import handoff as handoff

# Calls, and the detail inside them
lazy from wakelog.api.decorators import agent as agent
lazy from wakelog.api.decorators import step as step
lazy from wakelog.api.decorators import tool as tool
lazy from wakelog.api.models import ModelCall as ModelCall
lazy from wakelog.api.models import model_call as model_call
lazy from wakelog.api.parallel import parallel as parallel
lazy from wakelog.api.details import bind as bind
lazy from wakelog.api.details import branch as branch
lazy from wakelog.api.details import loop as loop
lazy from wakelog.api.emitting import emit as emit

# People in the loop
lazy from wakelog.api.pauses import approval as approval
lazy from wakelog.api.pauses import ask as ask
lazy from wakelog.api.pauses import show as show

# Evidence
lazy from wakelog.api.evidence import checkpoint as checkpoint
lazy from wakelog.api.evidence import decide as decide
lazy from wakelog.api.evidence import observe as observe
lazy from wakelog.api.evidence import postcondition as postcondition
lazy from wakelog.api.evidence import recover as recover
lazy from wakelog.api.scoring import conclude as conclude
lazy from wakelog.api.scoring import replay as replay

# Reading
lazy from wakelog.pipeline.opening import open_journal as open_journal
lazy from wakelog.query.journal import Journal as Journal
lazy from wakelog.journal.reader import RunRecord as RunRecord
lazy from wakelog.query.listing import RunSummary as RunSummary
lazy from wakelog.format.trace_files import validate as validate

# Errors
lazy from wakelog.base.errors import AlreadyApplied as AlreadyApplied
lazy from wakelog.base.errors import BudgetExceeded as BudgetExceeded
lazy from wakelog.base.errors import Cancelled as Cancelled
lazy from wakelog.base.errors import Conflict as Conflict
lazy from wakelog.base.errors import Diverged as Diverged
lazy from wakelog.base.errors import InvalidEvent as InvalidEvent
lazy from wakelog.base.errors import InvalidQuery as InvalidQuery
lazy from wakelog.base.errors import InvalidReference as InvalidReference
lazy from wakelog.base.errors import InvalidTrace as InvalidTrace
lazy from wakelog.base.errors import KeyReused as KeyReused
lazy from wakelog.base.errors import NotApplied as NotApplied
lazy from wakelog.base.errors import NotCaptured as NotCaptured
lazy from wakelog.base.errors import NotFound as NotFound
lazy from wakelog.base.errors import NotResumable as NotResumable
lazy from wakelog.base.errors import OutcomeNotRecorded as OutcomeNotRecorded
lazy from wakelog.base.errors import Paused as Paused
lazy from wakelog.base.errors import PauseRefused as PauseRefused
lazy from wakelog.base.errors import PluginError as PluginError
lazy from wakelog.base.errors import Rejected as Rejected
lazy from wakelog.base.errors import SettingsError as SettingsError
lazy from wakelog.base.errors import Stop as Stop
lazy from wakelog.base.errors import StorageError as StorageError
lazy from wakelog.base.errors import ToolRefused as ToolRefused
lazy from wakelog.base.errors import UnverifiedRetry as UnverifiedRetry
lazy from wakelog.base.errors import WakelogError as WakelogError

_unloaded = {name: globals().pop(name) for name in dir() if name[0].isalpha() and name != "base"}


def _load(name: str) -> object:
    """Import a name at its first use, where no signal handler can spoil the import."""
    if name not in _unloaded:
        raise AttributeError(f"module 'wakelog' has no attribute '{name}'")
    return globals().setdefault(name, _sheltered(_unloaded[name].resolve))


# A type checker must not see these. It would take any name for valid, and `__all__` for empty.
globals().update(__all__=[*_unloaded], __getattr__=_load, __dir__=lambda: {*globals(), *_unloaded})
