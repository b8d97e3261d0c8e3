"""Wakelog: a flight recorder for AI agents."""

from wakelog.errors import (
    Conflict,
    InvalidReference,
    InvalidTrace,
    NotFound,
    NotResumable,
    OutcomeNotRecorded,
    PluginError,
    SettingsError,
    StorageError,
    ToolRefused,
    WakelogError,
)
from wakelog.journal.opening import open_journal
from wakelog.journal.reader import Journal, RunRecord
from wakelog.reading.files import validate
from wakelog.recording.context import carry
from wakelog.recording.decorators import agent, step, tool
from wakelog.recording.details import bind, branch, loop
from wakelog.recording.pipeline import Pipeline, run
from wakelog.recording.run import Run

__all__ = [
    "Conflict",
    "InvalidReference",
    "InvalidTrace",
    "Journal",
    "NotFound",
    "NotResumable",
    "OutcomeNotRecorded",
    "Pipeline",
    "PluginError",
    "Run",
    "RunRecord",
    "SettingsError",
    "StorageError",
    "ToolRefused",
    "WakelogError",
    "agent",
    "bind",
    "branch",
    "carry",
    "loop",
    "open_journal",
    "run",
    "step",
    "tool",
    "validate",
]
