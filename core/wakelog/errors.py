"""Wakelog's exceptions. Each has a stable `code`; no message quotes a recorded value."""

from typing import Any


class WakelogError(Exception):
    """The base of every error that Wakelog raises."""

    code = "WakelogError"

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        if code is not None:
            self.code = code


class SettingsError(WakelogError):
    """A setting or a decorator option is unknown or has a wrong value."""

    code = "SettingInvalid"


class PluginError(WakelogError):
    """A plugin is missing, will not load, or failed where it cannot be isolated."""

    code = "PluginInvalid"


class InvalidTrace(WakelogError):
    """A document is not a `touba-trace-v1` trace. `path` is the JSON path of the first fault."""

    code = "TraceJsonInvalid"
    path = "$"

    @classmethod
    def at(cls, path: str, code: str, problem: str) -> "InvalidTrace":
        error = cls(f"{path} {problem}", code)
        error.path = path
        return error


class NotFound(WakelogError):
    """No such run or segment, or more than one run with this prefix."""

    code = "RunNotFound"


class Conflict(WakelogError):
    """The journal already holds something else in this place."""

    code = "TraceEventConflict"


class InvalidReference(WakelogError):
    """A trace reference or a page request is malformed, or does not match the journal."""

    code = "TraceReferenceInvalid"


class NotResumable(WakelogError):
    """The run is held by a live process, has ended for good, or was made by another program."""

    code = "RunNotResumable"


class ToolRefused(WakelogError):
    """A tool was called where it cannot be recorded, so its body did not run."""

    code = "ToolCalledInHook"


class StorageError(WakelogError):
    """The journal cannot be opened, read or written."""

    code = "TraceStorageFailed"


class OutcomeNotRecorded(StorageError):
    """A tool's body ran and returned `result`, but the journal could not record that."""

    code = "TraceOutcomeNotRecorded"
    result: Any = None
