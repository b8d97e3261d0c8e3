"""`@step`, `@tool` and `@agent`. Each works bare or with options, and keeps the signature."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, overload

from wakelog.errors import SettingsError
from wakelog.recording.arguments import Arguments, Capture
from wakelog.recording.calls import Recorder
from wakelog.recording.targets import target_of
from wakelog.recording.tools import ToolRecorder
from wakelog.recording.wrappers import wrapped

F = TypeVar("F", bound=Callable[..., Any])


@overload
def step(function: F, /, *, name: str | None = None, capture: Capture = False) -> F: ...
@overload
def step(*, name: str | None = None, capture: Capture = False) -> Callable[[F], F]: ...
def step(function: Any = None, /, *, name: str | None = None, capture: Capture = False) -> Any:
    """Record the calls of a pure function. They are buffered, and outside a run not recorded.

    `capture=True` records arguments and result, and a list names the arguments to record.
    """
    return _decorated(function, "function", Recorder, name, None, capture)


@overload
def agent(function: F, /, *, name: str | None = None, capture: Capture = False) -> F: ...
@overload
def agent(*, name: str | None = None, capture: Capture = False) -> Callable[[F], F]: ...
def agent(function: Any = None, /, *, name: str | None = None, capture: Capture = False) -> Any:
    """Like `step`, for a function that decides. Calls beneath it name it as their agent."""
    return _decorated(function, "agent", Recorder, name, None, capture)


@overload
def tool(
    function: F,
    /,
    *,
    name: str | None = None,
    version: int | str | None = None,
    capture: Capture = False,
) -> F: ...
@overload
def tool(
    *, name: str | None = None, version: int | str | None = None, capture: Capture = False
) -> Callable[[F], F]: ...
def tool(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    version: int | str | None = None,
    capture: Capture = False,
) -> Any:
    """Record the calls of a function with effects. Its body starts only once the call is on disk.

    Raises `StorageError`, without running the body, if the journal has failed in this run.
    """
    return _decorated(function, "tool", ToolRecorder, name, version, capture)


def _decorated(
    function: Any,
    kind: str,
    recorder: type[Recorder],
    name: str | None,
    version: int | str | None,
    capture: Capture,
) -> Any:
    if name is not None and not (isinstance(name, str) and name.strip()):
        raise SettingsError("name must be text that is not blank")
    if not isinstance(version, int | str | None):
        raise SettingsError("version must be an integer or text")

    def decorate(function: Any) -> Any:
        if isinstance(function, staticmethod | classmethod):
            return type(function)(decorate(function.__func__))
        if not callable(function):
            raise SettingsError('only a function can be decorated; give a name as name="..."')
        target = target_of(kind, function, name, version)
        wrapper = wrapped(function, recorder(target, Arguments(function, capture)))
        return functools.wraps(function)(wrapper)

    return decorate if function is None else decorate(function)
