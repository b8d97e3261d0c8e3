"""Which rerun, if any, answers the running code's calls in place of tools and models."""

import os
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple, NoReturn, Protocol

from wakelog.base.errors import Diverged, NotCaptured
from wakelog.format.jsontext import JsonObject
from wakelog.runtime.calls import enclosing

if TYPE_CHECKING:
    from wakelog.redaction.content import Piece
    from wakelog.runtime.arguments import Bound
    from wakelog.runtime.tools import Tool, ToolCall

_VARIABLE, _LIVE_MODELS = "WAKELOG_RERUN", "live-models"


class RecordedReply(NamedTuple):
    """What a server once gave a client."""

    reply: JsonObject
    was_retried: bool
    past_the_end: Callable[[], BaseException]  # The error for reading more than was recorded.


class Answerer(Protocol):
    started_at: float
    live_models: bool

    def tool_call(self, tool: Tool, bound: Bound) -> ToolCall: ...

    def reply_to(self, model: str, request: Sequence[Piece]) -> RecordedReply: ...

    def diverged(self, problem: str) -> Diverged: ...


open_reruns: list[Answerer] = []
of_context: ContextVar[Answerer | None] = ContextVar("wakelog.rerun", default=None)


def current() -> Answerer | None:
    """A thread may have lost its context, so a rerun spares only the runs that began before it."""
    if not open_reruns:
        return None
    if own := of_context.get():
        return own
    call = enclosing()
    began_at = min(each.started_at for each in call.ancestry()) if call else float("inf")
    earlier = [rerun for rerun in open_reruns[:] if rerun.started_at <= began_at]
    if len(earlier) > 1:
        raise Diverged(
            "a call has lost its context, and several reruns are open; use wakelog.carry"
        )
    return earlier[0] if earlier else None


class _InParent:
    """The rerun of a parent process. Its record holds no call of a child, so each is refused."""

    started_at = 0.0

    def __init__(self, mode: str) -> None:
        self.live_models = mode == _LIVE_MODELS

    def tool_call(self, *_: object, **__: object) -> NoReturn:
        raise self.diverged("a child process has called a tool or a model")

    reply_to = tool_call

    def diverged(self, problem: str) -> Diverged:
        return NotCaptured(f"in a rerun, {problem}, and the record cannot answer there")


def mode_for_children() -> str:
    """Say what the open reruns allow a child process. The text is empty if none is open."""
    reruns = open_reruns[:]
    return (
        _LIVE_MODELS if reruns and all(each.live_models for each in reruns) else "1" * bool(reruns)
    )


def tell_children() -> None:
    """Have each program that this process starts from now on know whether a rerun is open."""
    if mode := mode_for_children():
        os.environ[_VARIABLE] = mode
    else:
        os.environ.pop(_VARIABLE, None)


def become_child(mode: str) -> None:
    open_reruns[:] = [_InParent(mode)] if mode else []
    of_context.set(None)
    tell_children()


become_child(os.environ.get(_VARIABLE, ""))
