"""One wrapper for each kind of Python function. Each is of the same kind as what it wraps."""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import AbstractContextManager
from types import CoroutineType
from typing import Any, Literal, TypeAlias

from wakelog.bus.barrier import await_on, block_on
from wakelog.bus.drafts import Call, Target, current
from wakelog.recording.arguments import Arguments
from wakelog.recording.calls import Recorder
from wakelog.recording.context import inside

Function: TypeAlias = Callable[..., Any]
Sort: TypeAlias = Literal["plain", "coroutine", "generator", "async generator"]


def sort_of(function: Function) -> Sort:
    for candidate in (function, type(function).__call__):
        if inspect.isasyncgenfunction(candidate):
            return "async generator"
        if inspect.iscoroutinefunction(candidate):
            return "coroutine"
        if inspect.isgeneratorfunction(candidate):
            return "generator"
    return "plain"


def wrapped(function: Function, recorder: Recorder) -> Function:
    wrap = {
        "plain": _plain,
        "coroutine": _coroutine,
        "generator": _generator,
        "async generator": _async_generator,
    }
    return wrap[sort_of(function)](function, recorder)


def isolated(function: Function) -> Function:
    """A generator function whose runs and calls do not spill into its consumer. It records none."""
    return functools.wraps(function)(
        wrapped(function, _Silent(Target(""), Arguments(function, False)))
    )


class _Silent(Recorder):
    def start(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        return None


def _plain(function: Function, recorder: Recorder) -> Function:
    start, returned, gated = recorder.start, recorder.returned, recorder.gated

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = start(args, kwargs)
        if call is None:
            return function(*args, **kwargs)
        token = current.set(call)
        try:
            if gated:
                block_on(recorder.admit(call))
            result = function(*args, **kwargs)
        except BaseException as error:
            block_on(recorder.raised(call, error))
            raise
        finally:
            current.reset(token)
        if type(result) is CoroutineType:  # Another decorator hid an async function from us.
            recorder.suspended(call)
            return _awaited(call, recorder, lambda: result)
        if waits := returned(call, result):
            block_on(waits)
        return result

    return wrapper


def _coroutine(function: Function, recorder: Recorder) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = recorder.start(args, kwargs)
        if call is None:
            return await function(*args, **kwargs)
        return await _awaited(call, recorder, lambda: function(*args, **kwargs))

    return wrapper


async def _awaited(call: Call, recorder: Recorder, body: Callable[[], Awaitable[Any]]) -> Any:
    outer = current.get()
    current.set(call)
    try:
        if recorder.gated:
            await await_on(recorder.admit(call))
        result = await body()
    except GeneratorExit as error:  # A coroutine that is being closed cannot await.
        block_on(recorder.raised(call, error))
        raise
    except BaseException as error:
        await await_on(recorder.raised(call, error))
        raise
    finally:
        if current.get() is call:  # Not so if the garbage collector closes us from elsewhere.
            current.set(outer)
    if waits := recorder.returned(call, result):
        await await_on(waits)
    return result


class _Resumption(AbstractContextManager[None]):
    """Enters the call that a generator was in when it last yielded; the consumer keeps its own."""

    def __init__(self, call: Call | None) -> None:
        self._call = current.get() if call is None else call

    def __enter__(self) -> None:
        self._inside = inside(self._call)
        self._inside.__enter__()

    def __exit__(self, *_: object) -> None:
        self._call = current.get()
        self._inside.__exit__(None, None, None)


def _generator(function: Function, recorder: Recorder) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        call = recorder.start(args, kwargs)
        resumed = _Resumption(call)
        try:
            if call is not None:
                block_on(recorder.admit(call))
            generator = function(*args, **kwargs)
            resume, message = generator.send, None
            while True:
                with resumed:
                    item = resume(message)
                try:
                    resume, message = generator.send, (yield item)
                except GeneratorExit:
                    with resumed:
                        generator.close()
                    raise
                except BaseException as thrown:
                    resume, message = generator.throw, thrown
        except StopIteration as stop:
            result = stop.value
        except BaseException as error:
            if call is not None:
                block_on(recorder.raised(call, error))
            raise
        if call is not None:
            block_on(recorder.returned(call, result))
        return result

    return wrapper


def _async_generator(function: Function, recorder: Recorder) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        call = recorder.start(args, kwargs)
        resumed = _Resumption(call)
        try:
            if call is not None:
                await await_on(recorder.admit(call))
            generator = function(*args, **kwargs)
            resumption = _first_resumption(generator)
            while True:
                with resumed:
                    item = await resumption
                try:
                    resumption = generator.asend((yield item))
                except GeneratorExit:
                    with resumed:
                        await generator.aclose()
                    raise
                except BaseException as thrown:
                    resumption = generator.athrow(thrown)
        except StopAsyncIteration:
            pass
        except BaseException as error:
            if call is not None:
                await await_on(recorder.raised(call, error))
            raise
        if call is not None:
            await await_on(recorder.returned(call, None))

    return wrapper


def _first_resumption(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Hide the generator from the event loop, which at shutdown would close it beside us."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
