"""Takes a framework's tool calls through the lifecycle that `@wakelog.tool` has."""

import functools
import traceback
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from types import FrameType
from typing import Any, Literal

from wakelog.api.models import checked_capture
from wakelog.api.runs import RunBlock
from wakelog.api.tool_options import ToolOptions, as_coroutine, declare_tool, is_tool
from wakelog.api.wrappers import Sort, sort_of
from wakelog.base.errors import Paused, SettingsError
from wakelog.bus.barrier import Waits
from wakelog.bus.blocks import Block
from wakelog.bus.loops import in_thread, is_on_event_loop
from wakelog.format.jsontext import JsonObject
from wakelog.runtime import failures, rerunning
from wakelog.runtime.arguments import ANY_KEYWORDS
from wakelog.runtime.calls import Context, current, enclosing
from wakelog.runtime.defaults import default_recorder
from wakelog.runtime.recorder import Recorder
from wakelog.runtime.targets import target
from wakelog.runtime.terms import NO_TERMS, RunOptions, split_options
from wakelog.runtime.tools import Tool, ToolCall

type Tools = Mapping[str, ToolOptions]
# By these exceptions a framework says something other than "this failed". A tool that "asked" has
# done nothing yet, one that "paused" may have, and one that "deferred" has work going on elsewhere.
type Signals = Mapping[type[BaseException], Literal["asked", "paused", "deferred", "returned"]]


class ToolFailed(Exception):
    """A body raises this when the framework has turned the tool's failure into `result`."""

    def __init__(self, result: Any) -> None:
        self.result = result


class ToolWaits(ToolFailed):
    """A body raises this when `result` asks for a person's input before the tool acts."""


failures.treat_as_signal(ToolWaits, "asked")


def read_results[T](kind: type[T], reader: Callable[[T], ToolFailed | None]) -> None:
    """Let `reader` say what a result of this class stands for, whichever tool returns it."""
    failures.result_readers[kind] = reader


# This is the passage whose body is running.
_passing: ContextVar[_Passage | None] = ContextVar("wakelog.passing", default=None)


def report_failure(error: BaseException) -> None:
    """Record `error` as the outcome of the running tool, though the framework will hide it."""
    if passage := _passing.get():
        passage.fail(error)


def running_tenant() -> str | None:
    call = enclosing()
    return call.inherited.tenant if call else None


class Gates:
    """The gates of one adapter's tools, with the options that the adapter was given."""

    def __init__(
        self,
        tools: Tools | None,
        signals: Signals,
        options: RunOptions,
        parser: str = "",
        *,
        capture: bool = False,
    ) -> None:
        """`parser` is `package:function`, which checks a tool's arguments before its body."""
        self.capture = checked_capture(capture)  # This is for the calls of models.
        self.signals = signals
        self.parser = parser
        self.terms, self.settings = split_options(options)
        self._options = dict(tools or {})
        self._tool = functools.lru_cache(maxsize=1024)(self._declare)
        for name in self._options:  # A wrong option is an error now, not a message to the model.
            self._tool(name, "coroutine")
        for signal, meaning in signals.items():
            failures.treat_as_signal(signal, meaning)

    def call(
        self,
        name: str,
        arguments: JsonObject,
        body: Callable[[], Any],
        function: object = None,
        call_id: str | None = None,
    ) -> tuple[Any, bool]:
        """Return the result, and whether it came from `verify` and not from `body`.

        `function` is the user's own, if the adapter knows it. `call_id` is the model's id for it.
        """
        with self._passage(name, arguments, function, "plain", call_id) as passage:
            if not passage.was_read_back:
                with passage.watching():
                    passage.result = body()
        return passage.outcome()

    async def call_async(
        self,
        name: str,
        arguments: JsonObject,
        body: Callable[[], Awaitable[Any]],
        function: object = None,
        call_id: str | None = None,
    ) -> tuple[Any, bool]:
        async with self._passage(name, arguments, function, "coroutine", call_id) as passage:
            if not passage.was_read_back:
                with passage.watching():
                    passage.result = await body()
        return passage.outcome()

    def recorder(self) -> Recorder:
        return default_recorder(self.settings)

    def own_run(self, name: str) -> RunBlock:
        """Return a run, on the adapter's terms, for a call that is outside any."""
        return RunBlock(self.recorder, name, self.terms, {}, may_nest=False)

    def _declare(self, name: str, sort: Sort) -> Tool:
        options: ToolOptions = {"name": name.strip() or "unnamed", **self._options.get(name, {})}
        tool = target(f"tool:{options['name']}", None, options.get("version"))
        verify = options.get("verify")
        if sort == "coroutine" and callable(verify) and sort_of(verify) == "plain":
            options["verify"] = as_coroutine(verify, _in_thread)
        return declare_tool(tool, ANY_KEYWORDS, sort, options)

    def _passage(
        self, name: str, arguments: JsonObject, function: object, sort: Sort, call_id: str | None
    ) -> _Passage:
        """A call that another gate or a decorator records passes without a second record."""
        options, outer = self._options.get(name), _passing.get()
        if options and is_tool(function):
            raise SettingsError(f"the tool {name} has options both in `tools` and in its decorator")
        passage = _Passage(self, name, arguments, options)
        if outer and outer.records(passage):
            passage.recorded_by = outer
        elif not is_tool(function):
            tool = self._tool(name, sort)
            tool = replace(tool, function=function) if rerunning.open_reruns else tool
            passage.call = tool.call((), arguments)
            passage.call.tool_call_id = call_id if isinstance(call_id, str) else None
        return passage


class _Passage(Block):
    """Tells the lifecycle what the framework means, and hands the framework its own outcome."""

    call: ToolCall | None = None
    recorded_by: _Passage | None = None
    result: Any = None
    _own_run: RunBlock | None = None
    _context: Context = None  # That of the body.
    _meant: BaseException | None = None  # What is recorded in place of the body's own outcome.
    _signal: BaseException | None = None

    def __init__(
        self, gates: Gates, name: str, arguments: JsonObject, options: ToolOptions | None
    ) -> None:
        self._gates = gates
        self._name = name
        self._arguments = arguments
        self._options = options

    @property
    def was_read_back(self) -> bool:
        return self.call is not None and self.call.found is not None

    def records(self, inner: _Passage) -> bool:
        """Tell whether `inner` is this very call at a second gate, and not a call of its own."""
        is_alike = (self._context, self._name) == (current.get(), inner._name)
        if not (self.call and is_alike and inner._options in (None, self._options)):
            return False
        with suppress(Exception):  # Arguments such as arrays cannot be compared.
            return inner._gates is not self._gates or inner._arguments == self._arguments
        return False

    def fail(self, error: BaseException) -> None:
        self._meant = error
        if self.call and _is_raised_in(self._gates.parser, error):
            self.call.dispatched = False  # Refused arguments leave no effect in doubt.

    def entering(self) -> Waits:
        gates = self._gates
        if enclosing() is None and (gates.settings or gates.terms != NO_TERMS):
            self._own_run = gates.own_run(self._name)
            yield from self._own_run.entering()
        if self.call:
            yield from self.call.entering()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Run the body in this block, which takes in the framework's signals."""
        outer, signals, self._context = _passing.get(), self._gates.signals, current.get()
        _passing.set(self.recorded_by or self)
        try:
            yield
        except ToolWaits as waiting:
            self.result = waiting.result
            self._take("asked", Paused(""))
        except ToolFailed as failure:
            self.result = failure.result
            harmless = (self._options or {}).get("not_applied", ())
            if self._meant is None or isinstance(failure, harmless):
                self._meant = failure
        except tuple(signals) as signal:
            self._signal = signal
            self._take(meaning_of(signal, signals), signal)
        except Exception as error:
            self.fail(error)
            raise
        finally:
            _passing.set(outer)

    def leaving(self, error: BaseException | None) -> Waits:
        error = error or self._meant
        if call := self.call:
            self.result = call.result = call.answer if self.was_read_back else self.result
            yield from call.leaving(error)
        if self._own_run:
            yield from self._own_run.leaving(error)
        self._meant = None  # Its traceback leads back here.

    def outcome(self) -> tuple[Any, bool]:
        if self._signal is not None:
            raise self._signal
        return self.result, self.was_read_back

    def _take(self, meaning: str | None, signal: BaseException) -> None:
        self._meant = None if meaning == "returned" else signal
        if self.call and meaning == "asked":
            self.call.dispatched = False


def meaning_of(error: BaseException | None, signals: Signals) -> str | None:
    return next((meaning for kind, meaning in signals.items() if isinstance(error, kind)), None)


async def _in_thread(call: Callable[[], Any]) -> Any:
    """Run a plain `verify` as the frameworks run a plain tool, so that it may block."""
    return await in_thread(call) if is_on_event_loop() else call()


def _is_raised_in(parser: str, error: BaseException) -> bool:
    """Tell whether the framework's entry called the parser itself, and not by way of the body."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    ours = ("wakelog", "wakelog_plugins", "contextlib")
    theirs = dict.fromkeys(frame for frame in frames if _package_of(frame) not in ours)
    places = [f"{_package_of(frame)}:{frame.f_code.co_name}" for frame in theirs]
    return places[1:2] == [parser]


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
