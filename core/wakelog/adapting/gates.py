"""A framework's tool calls, as calls of `wakelog.tool`."""

import functools
import traceback
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any, Literal, TypeAlias

from wakelog.bus.drafts import current
from wakelog.errors import Paused, SettingsError
from wakelog.model.jsontext import JsonObject
from wakelog.recording.decorators import ToolOptions, is_tool, tool
from wakelog.recording.pipeline import RunOptions, split_options

Tools: TypeAlias = Mapping[str, ToolOptions]
# Exceptions by which a framework says something other than "this failed".
Signals: TypeAlias = Mapping[type[BaseException], Literal["paused", "returned"]]

_body: ContextVar[Callable[[], Any]] = ContextVar("wakelog.body")
_gated: ContextVar[tuple[object, str, Any] | None] = ContextVar("wakelog.gated", default=None)


class ToolFailed(Exception):
    """For a body to raise when the framework has turned its failure into this `result`."""

    def __init__(self, result: Any) -> None:
        self.result = result


class ToolWaits(ToolFailed):
    """Likewise, for a result that asks for a person's input."""


class Gates:
    """One adapter's options: `tools` by their framework's names, and those of `wakelog.run`."""

    def __init__(
        self, tools: Tools | None, signals: Signals, options: RunOptions, parser: str = ""
    ) -> None:
        """`parser` is `package:function`, which checks a tool's arguments before it starts."""
        self.signals, self.parser = signals, parser
        self.terms, self.settings = split_options(options)
        self._tools = dict(tools or {})
        self._recorded = functools.lru_cache(maxsize=1024)(self._record)
        for name in self._tools:  # A wrong option is an error now, and not a message to the model.
            self._recorded(name, True)

    def call(
        self, name: str, arguments: JsonObject, body: Callable[[], Any], function: object = None
    ) -> tuple[Any, bool]:
        """The result, and whether it came from `verify`. `function` is the user's, if known."""
        with self._passage(name, function) as passage:

            def watched() -> Any:
                with passage.watching():
                    passage.result = body()
                return passage.result

            _body.set(watched)
            passage.result = (self._recorded(name, False) if passage.records else _plain)(
                **arguments
            )
        return passage.outcome()

    async def call_async(
        self,
        name: str,
        arguments: JsonObject,
        body: Callable[[], Awaitable[Any]],
        function: object = None,
    ) -> tuple[Any, bool]:
        with self._passage(name, function) as passage:

            async def watched() -> Any:
                with passage.watching():
                    passage.result = await body()
                return passage.result

            _body.set(watched)
            gate = self._recorded(name, True) if passage.records else _coroutine
            passage.result = await gate(**arguments)
        return passage.outcome()

    def _record(self, name: str, is_async: bool) -> Callable[..., Any]:
        options: ToolOptions = {"name": name.strip() or "unnamed", **self._tools.get(name, {})}
        return tool(_coroutine if is_async else _plain, **options)

    @contextmanager
    def _passage(self, name: str, function: object) -> Iterator["_Passage"]:
        """A call that another gate or a decorator records is let through."""
        options, outer, outer_body = self._tools.get(name), _gated.get(), _body.get(_plain)
        if options and is_tool(function):
            raise SettingsError(f"the tool {name} has options both in `tools` and in its decorator")
        is_again = (
            outer is not None and outer[:2] == (current.get(), name) and options in (None, outer[2])
        )
        passage = _Passage(self, name, options, not (is_again or is_tool(function)))
        try:
            yield passage
        except (ToolFailed, Paused) as error:
            if error is not passage.stand_in:
                raise
        finally:
            _gated.set(outer)
            _body.set(outer_body)


class _Passage:
    """Tells the recorder what the framework means, and hands the framework its own back."""

    def __init__(self, gates: Gates, name: str, options: Any, records: bool) -> None:
        self._signals, self._parser = gates.signals, gates.parser
        self._name, self._options, self.records = name, options, records
        self.result: Any = None
        self.stand_in: BaseException | None = None
        self._signal: BaseException | None = None
        self._ran = False

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._ran = True
        if self.records:
            _gated.set((current.get(), self._name, self._options))
        try:
            yield
        except ToolFailed as failure:
            self.result = failure.result
            self.stand_in = Paused("") if isinstance(failure, ToolWaits) else failure
            raise self.stand_in from None
        except tuple(self._signals) as signal:
            self._signal = signal
            if meaning_of(signal, self._signals) == "paused":
                self.stand_in = Paused("")
                raise self.stand_in from None
        except Exception as error:
            if self.records and _is_raised_in(self._parser, error) and (call := current.get()):
                call.dispatched = False  # Arguments that were refused leave no effect in doubt.
            raise

    def outcome(self) -> tuple[Any, bool]:
        if self._signal is not None:
            raise self._signal
        return self.result, not self._ran


def meaning_of(error: BaseException | None, signals: Signals) -> str | None:
    return next((meaning for kind, meaning in signals.items() if isinstance(error, kind)), None)


def _is_raised_in(parser: str, error: BaseException) -> bool:
    """Only if the framework's own entry called the parser, and not something that it ran."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    ours = ("wakelog", "wakelog_plugins", "contextlib")
    theirs = dict.fromkeys(frame for frame in frames if _package_of(frame) not in ours)
    places = [f"{_package_of(frame)}:{frame.f_code.co_name}" for frame in theirs]
    return places[1:2] == [parser]


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _plain(**arguments: Any) -> Any:
    return _body.get()()


async def _coroutine(**arguments: Any) -> Any:
    return await _body.get()()
