"""What is recorded of an exception: its class and where it arose, but never its message."""

from collections.abc import Callable
from typing import Any

from wakelog.base.errors import NotApplied, Paused, Refusal, WakelogError
from wakelog.bus.drafts import Source, Target
from wakelog.format.payloads import Ending
from wakelog.format.walk import class_name
from wakelog.runtime.run_state import RunState
from wakelog.runtime.targets import source_of

# These modules only pass an error on, so they are never named as its place.
_PASSING_ON = ("wakelog.", "wakelog_plugins.", "contextlib", "asyncio.", "concurrent.futures.")

# These are the full names of the exception classes by which a framework pauses, or has "returned".
# A body that "asked" has done nothing, and only one that "deferred" has a request under way.
_signals = {
    "langgraph.errors.GraphInterrupt": "paused",
    "langgraph.errors.ParentCommand": "returned",
}

# A framework's result may stand for a failure or a pause. These functions find that, by its class.
result_readers: dict[type, Callable[[Any], Exception | None]] = {}


def treat_as_signal(error_class: type[BaseException], meaning: str) -> None:
    _signals[_full_name(error_class)] = meaning


def is_pause(error: BaseException) -> bool:
    return isinstance(error, Paused) or _meaning_of(error) not in (None, "returned")


def is_return(error: BaseException | None) -> bool:
    return error is not None and _meaning_of(error) == "returned"


def is_pause_at_rest(error: BaseException | None) -> bool:
    return _meaning_of(error) in ("asked", "paused")


def says_nothing_was_done(error: BaseException | None) -> bool:
    """Such an error speaks for the first tool that it leaves, and not for the tools around that."""
    says_so = isinstance(error, NotApplied) or _meaning_of(error) == "asked"
    return says_so and not getattr(error, "has_left_its_tool", False)


def _meaning_of(error: BaseException | None) -> str | None:
    return next(filter(None, (_signals.get(_full_name(c)) for c in type(error).__mro__)), None)


def _full_name(kind: type) -> str:
    return f"{kind.__module__}.{class_name(kind)}"


def is_clean_exit(error: BaseException) -> bool:
    return (isinstance(error, SystemExit) and error.code in (None, 0)) or is_return(error)


def is_cancellation(error: BaseException) -> bool:
    """Ctrl-C, a cancelled task and a closed coroutine are neither errors nor exits."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(is_cancellation, error.exceptions))
    return not isinstance(error, Exception | SystemExit)


def code_of(error: BaseException, run: RunState) -> str:
    code = error.code if isinstance(error, WakelogError) else class_name(type(error))
    return run.scrub_name(str(code))


def describe(error: BaseException, ending: Ending, target: Target, run: RunState) -> None:
    """Add to `ending` how a call of `target` failed."""
    ending.failure_family = _family(error, target)
    ending.runtime_error_code = code_of(error, run)
    if isinstance(error, SystemExit) and type(error.code) is int:
        ending.exit_code = error.code % 256
    if place := _place_of(error):
        ending.raised_at = run.source_ref(place)


def _family(error: BaseException, target: Target) -> str:
    if isinstance(error, Refusal):
        return error.failure_family
    if is_cancellation(error):
        return "cancelled"
    return "provider" if target.ref.startswith("model:") else "handler"


def _place_of(error: BaseException) -> Source | None:
    deepest, traceback = None, error.__traceback__
    while traceback is not None:
        if not str(traceback.tb_frame.f_globals.get("__name__")).startswith(_PASSING_ON):
            deepest = traceback
        traceback = traceback.tb_next
    return source_of(deepest.tb_frame, deepest.tb_lineno) if deepest else None
