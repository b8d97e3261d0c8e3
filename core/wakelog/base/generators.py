"""Keeps a block that is opened in a generator inside that generator, whoever steps it.

A generator has no context of its own. Starlette steps one in a new context each time, which would
lose the block, and a `break` would leave the block open in the consumer. So while a generator has
a block open, `sys.monitoring` swaps the running call at each of its yields and resumptions.
"""

import dis
import functools
import sys
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

from wakelog.base.errors import SettingsError
from wakelog.base.suspension import running_call

_IS_GENERATOR, _IS_COROUTINE, _IS_ASYNC_GENERATOR = 0x20, 0x80, 0x200  # A code object's flags.
_ENTERING = frozenset({"__enter__", "__aenter__", "enter_context", "enter_async_context"})
_EVENTS = sys.monitoring.events


@dataclass(eq=False)
class Stream:
    """A generator that has blocks open."""

    frame: FrameType
    outer: Any  # The running call of whoever stepped the generator last.
    inner: Any = None  # The generator's own running call, while it is suspended.
    is_suspended: bool = False
    open_blocks: int = 0

    def block_closed(self) -> None:
        self.open_blocks -= 1
        if not self.open_blocks:
            del _streams[self.frame]
            if not self.is_suspended:
                running_call.set(self.outer)


_streams: dict[FrameType, Stream] = {}


def block_opened(frame: FrameType) -> Stream | None:
    """Follow the generator, if any, whose `with` statement has led to `frame`."""
    while frame.f_back and (_is_entering(frame) or _is_context_manager(frame)):
        frame = frame.f_back
    if not frame.f_code.co_flags & (_IS_GENERATOR | _IS_ASYNC_GENERATOR):
        is_function = not frame.f_code.co_flags & _IS_COROUTINE
        if is_function and _module_of(frame).startswith("anyio._backends."):
            problem = "a block that is entered in a worker thread cannot hold for the request"
            advice = "make the dependency `async def`, or use wakelog.AsgiMiddleware"
            raise SettingsError(f"{problem}; {advice}", "RunCannotHold")
        return None
    if not _is_stream(frame):
        return None
    if (stream := _streams.get(frame)) is None:
        events = _EVENTS.PY_YIELD | _EVENTS.PY_RESUME | _EVENTS.PY_THROW
        sys.monitoring.set_local_events(_tool_id(), frame.f_code, events)
        stream = _streams[frame] = Stream(frame, running_call.get())
    stream.open_blocks += 1
    return stream


def _is_entering(frame: FrameType) -> bool:
    return frame.f_code.co_name in _ENTERING


def _is_context_manager(frame: FrameType) -> bool:
    """Tell whether this is a generator that an `__enter__` runs, as `contextmanager` does."""
    is_generator = frame.f_code.co_flags & (_IS_GENERATOR | _IS_ASYNC_GENERATOR)
    return bool(is_generator and frame.f_back and _is_entering(frame.f_back))


def _is_stream(frame: FrameType) -> bool:
    """A generator that yields once, and that no loop steps, is a fixture: it lends its block."""
    if not _yields_once(frame.f_code):
        return True
    if (driver := frame.f_back) is None:
        return False
    is_served = _module_of(driver).startswith(("starlette.", "werkzeug.", "django."))
    return is_served or driver.f_lasti in _loop_steps(driver.f_code)


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


@functools.lru_cache(maxsize=1024)
def _yields_once(code: CodeType) -> bool:
    steps = list(dis.get_instructions(code))
    # The low bits of a RESUME say what it follows: 1 is `yield`, 2 `yield from` and 3 `await`.
    resumes = [(each.offset, (each.arg or 0) & 3) for each in steps if each.opname == "RESUME"]
    yields = [(offset, sort) for offset, sort in resumes if sort in (1, 2)]
    if [sort for _, sort in yields] != [1]:
        return False
    loops = (each for each in steps if each.opname == "JUMP_BACKWARD")
    return not any(each.argval <= yields[0][0] <= each.offset for each in loops)


@functools.lru_cache(maxsize=1024)
def _loop_steps(code: CodeType) -> frozenset[int]:
    """Return the offsets at which a `for` or an `async for` asks for its next item."""
    offsets, is_async_for = set(), False
    for each in dis.get_instructions(code):
        is_async_for = each.opname == "GET_ANEXT" or (is_async_for and each.opname != "END_SEND")
        if is_async_for or each.opname == "FOR_ITER":
            offsets.add(each.offset)
    return frozenset(offsets)


@functools.cache
def _tool_id() -> int:
    """Python has six ids for tools. It gives 0, 1, 2 and 5 to debuggers, coverage and the like."""
    free = [
        each for each in (4, 3, 5, 2, 1, 0) if sys.monitoring.get_tool(each) in (None, "wakelog")
    ]
    if not free:
        problem = "every id of sys.monitoring is taken, so no block can be opened in a generator"
        raise SettingsError(f"{problem}; open it around the generator's loop", "RunCannotHold")
    if sys.monitoring.get_tool(free[0]) is None:
        sys.monitoring.use_tool_id(free[0], "wakelog")
    sys.monitoring.register_callback(free[0], _EVENTS.PY_YIELD, _on_yield)
    sys.monitoring.register_callback(free[0], _EVENTS.PY_RESUME, _on_resume)
    sys.monitoring.register_callback(free[0], _EVENTS.PY_THROW, _on_resume)
    return free[0]


def _on_yield(code: CodeType, offset: int, value: object) -> None:
    is_async = code.co_flags & _IS_ASYNC_GENERATOR
    is_await = is_async and type(value).__name__ != "async_generator_wrapped_value"
    if not is_await and (stream := _streams.get(sys._getframe(1))):
        stream.inner, stream.is_suspended = running_call.get(), True
        running_call.set(stream.outer)


def _on_resume(code: CodeType, offset: int, thrown: object = None) -> None:
    if (stream := _streams.get(sys._getframe(1))) and stream.is_suspended:
        stream.outer, stream.is_suspended = running_call.get(), False
        running_call.set(stream.inner)
