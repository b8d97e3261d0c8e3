"""Takes the running call to another thread: by `carry`, and by itself into pools and threads."""

import contextvars
import functools
import importlib
import inspect
import operator
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, cast

from wakelog.base.shelter import sheltered
from wakelog.runtime.calls import Context, current, inside
from wakelog.runtime.evidence import checkpoint
from wakelog.runtime.started_threads import Start, Starter, start


def carry[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Return a function that runs `function` inside the present call, on whatever thread."""
    carried = _Carried(function)

    def plain(*args: P.args, **kwargs: P.kwargs) -> Any:
        return carried(*args, **kwargs)

    async def awaited(*args: P.args, **kwargs: P.kwargs) -> Any:
        with carried.context():
            return await cast(Any, function)(*args, **kwargs)

    wrapper = awaited if inspect.iscoroutinefunction(function) else plain
    return cast(Callable[P, R], functools.wraps(function)(wrapper))


def running() -> Context:
    """Return the running code's own context, or else the call that has started its thread."""
    call = current.get()
    return started.call() if call is None and (started := start.get()) else call


def carry_into_threads() -> None:
    """A thread has no context, so its work would escape its tenant, its budget and a kill."""
    _wrap_threads()
    if greenlet_class := getattr(sys.modules.get("gevent"), "Greenlet", None):
        _watch_greenlets(greenlet_class)


@functools.cache
def _wrap_threads() -> None:
    submit: Any = ThreadPoolExecutor.submit
    start_thread = threading.Thread.start

    @functools.wraps(submit)
    def submit_carried(pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not (current.get() or start.get() or sys.flags.thread_inherit_context):
            return submit(pool, function, *args, **kwargs)
        # The pool's own threads are started in no call, since each piece of work brings its own.
        outside = _started_at(None, contextvars.copy_context())
        return outside.run(submit, pool, _Carried(function), *args, **kwargs)

    @functools.wraps(start_thread)
    def start_carried(thread: Any) -> None:
        if getattr(thread, "_context", True) is None and (started := _start_here()):
            inherits = sys.flags.thread_inherit_context
            context = contextvars.copy_context() if inherits else contextvars.Context()
            thread._context = _started_at(started, context)
        start_thread(thread)

    ThreadPoolExecutor.submit = submit_carried  # type: ignore[method-assign]
    threading.Thread.start = start_carried  # type: ignore[method-assign,assignment]


@functools.cache
def _watch_greenlets(greenlet_class: Any) -> None:
    def on_spawn(greenlet: Any) -> None:
        if greenlet.gr_context is None and (started := _start_here()):
            greenlet.gr_context = _started_at(started, contextvars.Context())

    def carrying(method: Any) -> Any:
        @functools.wraps(method)
        def carried(pool: Any, /, func: Any, *args: Any, **kwargs: Any) -> Any:
            return method(pool, _Carried(func), *args, **kwargs)

        return carried

    # These methods spawn their work from a greenlet of their own, which looks like a worker.
    group = sheltered(lambda: importlib.import_module("gevent.pool")).Group
    for name in ("apply_async", "map", "map_async", "imap", "imap_unordered"):
        setattr(group, name, carrying(getattr(group, name)))
    greenlet_class.add_spawn_callback(on_spawn)


def _start_here() -> Start | None:
    if call := current.get():
        return Start(Starter(call))
    return own.passed_on() if call is None and (own := start.get()) else None


def _started_at(started: Start | None, context: contextvars.Context) -> contextvars.Context:
    context.run(current.set, None)
    context.run(start.set, started)
    return context


class _Carried:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.__wrapped__ = function
        self._call, self._checkpoint = running(), checkpoint.get()
        started = start.get() if self._call is None else None
        self._start = started.passed_on() if started else None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with self.context():
            return self.__wrapped__(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pool of interpreters pickles its work, and gets the function without the call."""
        return operator.getitem, ((self.__wrapped__,), 0)

    @contextmanager
    def context(self) -> Iterator[None]:
        token, started = checkpoint.set(self._checkpoint), start.set(self._start)
        try:
            with inside(self._call):
                yield
        finally:
            with suppress(ValueError):  # A coroutine was closed from another context.
                checkpoint.reset(token)
                start.reset(started)
