"""`@step`, `@tool` and `@agent`. Each works bare or with options, and keeps the signature."""

import functools
from collections.abc import Callable
from typing import Any, TypedDict, TypeVar, Unpack, overload

from wakelog.bus.drafts import Target
from wakelog.errors import SettingsError
from wakelog.governance.guard import Guard
from wakelog.governance.terms import checked
from wakelog.recording.arguments import Arguments, Capture
from wakelog.recording.calls import Recorder
from wakelog.recording.targets import target_of
from wakelog.recording.toolcall import Contract
from wakelog.recording.tools import ToolRecorder
from wakelog.recording.wrappers import Function, sort_of, wrapped

F = TypeVar("F", bound=Function)


class ToolOptions(TypedDict, total=False):
    name: str | None
    version: int | str | None
    capture: Capture
    idempotency_key: Function | None
    verify: Function | None
    settle: float
    not_applied: type[BaseException] | tuple[type[BaseException], ...]
    read_only: bool
    authority: str | None
    expects: str | None
    timeout: float | None


@overload
def step(function: F, /, *, name: str | None = None, capture: Capture = False) -> F: ...
@overload
def step(*, name: str | None = None, capture: Capture = False) -> Callable[[F], F]: ...
def step(function: Any = None, /, *, name: str | None = None, capture: Capture = False) -> Any:
    """Record the calls of a pure function. They are buffered, and outside a run not recorded.

    `capture=True` records arguments and result, and a list names the arguments to record.
    """
    return _decorated(function, "function", _recorded, name, None, capture)


@overload
def agent(function: F, /, *, name: str | None = None, capture: Capture = False) -> F: ...
@overload
def agent(*, name: str | None = None, capture: Capture = False) -> Callable[[F], F]: ...
def agent(function: Any = None, /, *, name: str | None = None, capture: Capture = False) -> Any:
    """Like `step`, for a function that decides. Calls beneath it name it as their agent."""
    return _decorated(function, "agent", _recorded, name, None, capture)


@overload
def tool(function: F, /, **options: Unpack[ToolOptions]) -> F: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
def tool(function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Record the calls of a function with effects. Its body starts only once the call is on disk.

    With `idempotency_key`, an effect in doubt runs again only if `verify` returns None, `settle`
    seconds or more after the attempt ended. Both take the tool's own arguments.
    """
    if unknown := options.keys() - ToolOptions.__annotations__.keys():
        raise SettingsError(f"a tool has no option '{min(unknown)}'")
    contract, name = checked(options, Contract), options.get("name")

    def wrap(function: Function, target: Target, arguments: Arguments) -> Function:
        guard = _guard(function, arguments, contract, options)
        if guard is not None:
            function = guard.around(function, is_async=sort_of(function) == "coroutine")
        return wrapped(
            function, ToolRecorder(target, arguments, contract, guard, sort_of(function))
        )

    version, capture = options.get("version"), options.get("capture", False)
    return _decorated(function, "tool", wrap, name, version, capture)


def is_tool(function: object) -> bool:
    return getattr(function, "_wakelog_tool", False) is True


def _guard(
    function: Function, arguments: Arguments, contract: Contract, options: ToolOptions
) -> Guard | None:
    name, key, verify = options.get("name"), options.get("idempotency_key"), options.get("verify")
    errors = options.get("not_applied", ())
    errors = tuple(errors) if isinstance(errors, tuple | list) else (errors,)
    if key is None:
        if verify or errors:
            raise SettingsError("verify and not_applied need an idempotency_key")
        return None
    if name is None:
        raise SettingsError("an idempotency_key needs a name, which stays when the code moves")
    if not callable(key) or not (verify is None or callable(verify)):
        raise SettingsError("idempotency_key and verify must be functions")
    if not all(isinstance(each, type) and issubclass(each, BaseException) for each in errors):
        raise SettingsError("not_applied must be an exception class, or a tuple of them")
    if contract.read_only or "generator" in sort_of(function):
        raise SettingsError("a generator or a read_only tool cannot have an idempotency_key")
    if verify is not None:
        if sort_of(verify) not in ("plain", sort_of(function)):
            raise SettingsError("verify cannot be a generator, nor async unless its tool is")
        verify = arguments.passed_to(tool(verify, name=f"{name}.verify", read_only=True))
    return Guard(name, arguments.passed_to(key), verify, contract.settle, errors)


def _recorded(function: Function, target: Target, arguments: Arguments) -> Function:
    return wrapped(function, Recorder(target, arguments))


def _decorated(
    function: Any,
    kind: str,
    wrap: Callable[[Function, Target, Arguments], Function],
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
        wrapper = functools.wraps(function)(wrap(function, target, Arguments(function, capture)))
        vars(wrapper)[f"_wakelog_{kind}"] = True
        return wrapper

    return decorate if function is None else decorate(function)
