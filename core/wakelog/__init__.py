"""Wakelog: a flight recorder for AI agents."""

from typing import TYPE_CHECKING

from wakelog.lazy import on_demand

if TYPE_CHECKING:
    from wakelog.errors import (
        AlreadyApplied,
        BudgetExceeded,
        Cancelled,
        Conflict,
        InvalidEvent,
        InvalidReference,
        InvalidTrace,
        NotFound,
        NotResumable,
        OutcomeNotRecorded,
        Paused,
        PauseRefused,
        PluginError,
        Rejected,
        SettingsError,
        Stop,
        StorageError,
        ToolRefused,
        UnverifiedRetry,
        WakelogError,
    )
    from wakelog.evidence.phases import checkpoint, decide, observe, postcondition, recover
    from wakelog.evidence.scoring import conclude, replay
    from wakelog.governance.emitting import emit
    from wakelog.governance.models import ModelCall, model_call
    from wakelog.governance.parallel import parallel
    from wakelog.governance.pauses import approval, ask, show
    from wakelog.governance.terms import Budget, Job
    from wakelog.journal.opening import open_journal
    from wakelog.journal.reader import Journal, RunRecord
    from wakelog.reading.files import validate
    from wakelog.recording.context import carry
    from wakelog.recording.decorators import agent, step, tool
    from wakelog.recording.details import bind, branch, loop
    from wakelog.recording.pipeline import Pipeline, run
    from wakelog.recording.run import Run
else:
    __getattr__ = on_demand(
        __name__,
        {
            "errors": (
                "AlreadyApplied BudgetExceeded Cancelled Conflict InvalidEvent "
                "InvalidReference InvalidTrace NotFound NotResumable OutcomeNotRecorded "
                "Paused PauseRefused PluginError Rejected SettingsError Stop "
                "StorageError ToolRefused UnverifiedRetry WakelogError"
            ),
            "evidence.phases": "checkpoint decide observe postcondition recover",
            "evidence.scoring": "conclude replay",
            "governance.emitting": "emit",
            "governance.models": "ModelCall model_call",
            "governance.parallel": "parallel",
            "governance.pauses": "approval ask show",
            "governance.terms": "Budget Job",
            "journal.opening": "open_journal",
            "journal.reader": "Journal RunRecord",
            "reading.files": "validate",
            "recording.context": "carry",
            "recording.decorators": "agent step tool",
            "recording.details": "bind branch loop",
            "recording.pipeline": "Pipeline run",
            "recording.run": "Run",
        },
    )

__all__ = [
    "AlreadyApplied",
    "Budget",
    "BudgetExceeded",
    "Cancelled",
    "Conflict",
    "InvalidEvent",
    "InvalidReference",
    "InvalidTrace",
    "Job",
    "Journal",
    "ModelCall",
    "NotFound",
    "NotResumable",
    "OutcomeNotRecorded",
    "PauseRefused",
    "Paused",
    "Pipeline",
    "PluginError",
    "Rejected",
    "Run",
    "RunRecord",
    "SettingsError",
    "Stop",
    "StorageError",
    "ToolRefused",
    "UnverifiedRetry",
    "WakelogError",
    "agent",
    "approval",
    "ask",
    "bind",
    "branch",
    "carry",
    "checkpoint",
    "conclude",
    "decide",
    "emit",
    "loop",
    "model_call",
    "observe",
    "open_journal",
    "parallel",
    "postcondition",
    "recover",
    "replay",
    "run",
    "show",
    "step",
    "tool",
    "validate",
]
