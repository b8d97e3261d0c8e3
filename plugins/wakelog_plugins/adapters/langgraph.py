"""LangGraph and LangChain: `attach()`, once, for every graph, tool and model of the process.

Their callbacks cannot hand back a read-back's result, so graphs and tools are wrapped instead.
"""

import contextvars
import functools
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from typing import Any, Unpack
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langchain_core.outputs import LLMResult
from langchain_core.tools import BaseTool
from langchain_core.tools.base import _format_output
from langchain_core.tracers.context import register_configure_hook
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.pregel import Pregel
from langgraph.types import Command

import wakelog
from wakelog.plugin import Gates, Invocation, RunOptions, ToolFailed, Tools, isolated

_SIGNALS: Any = {GraphInterrupt: "paused", ParentCommand: "returned"}
_gates: Gates | None = None


def attach(tools: Tools | None = None, **options: Unpack[RunOptions]) -> Callable[[], None]:
    """A later call replaces the options. Returns a function that detaches."""
    global _gates
    _gates = Gates(tools, _SIGNALS, options, parser="langchain_core:_to_args_and_kwargs")
    _install()
    return _detach


def _detach() -> None:
    global _gates
    _gates = None


@functools.cache
def _install() -> None:
    for owner, name, replacement in (
        (Pregel, "stream", isolated(_stream)),
        (Pregel, "astream", isolated(_astream)),
        (BaseTool, "run", _run),
        (BaseTool, "arun", _arun),
    ):
        setattr(owner, name, _switch(getattr(owner, name), replacement))
    handler = contextvars.ContextVar[Any]("wakelog.langchain", default=_Models())  # noqa: B039
    register_configure_hook(handler, inheritable=False)


def _switch(original: Any, replacement: Any) -> Any:
    @functools.wraps(original)
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        if _gates is None:
            return original(self, *args, **kwargs)
        return replacement(_gates, functools.partial(original, self), self, *args, **kwargs)

    return method


def _stream(
    gates: Gates, original: Any, graph: Any, input: Any, config: Any = None, **more: Any
) -> Iterator[Any]:
    key = _thread_of(graph, config)
    with Invocation(gates, graph.name, key if _continues(input) else None) as invocation:
        try:
            yield from original(input, config, **more)
        except GeneratorExit:  # A consumer may well stop at the chunk that tells of an interrupt.
            if not (key and graph.get_state({"configurable": key[1]}).interrupts):
                raise
        if key and graph.get_state({"configurable": key[1]}).next:
            invocation.pause(key)


async def _astream(
    gates: Gates, original: Any, graph: Any, input: Any, config: Any = None, **more: Any
) -> AsyncIterator[Any]:
    key = _thread_of(graph, config)
    async with Invocation(gates, graph.name, key if _continues(input) else None) as invocation:
        try:
            async with aclosing(original(input, config, **more)) as chunks:
                async for chunk in chunks:
                    yield chunk
        except GeneratorExit:
            if not (key and (await graph.aget_state({"configurable": key[1]})).interrupts):
                raise
        if key and (await graph.aget_state({"configurable": key[1]})).next:
            invocation.pause(key)


def _thread_of(graph: Any, config: Any) -> list[Any] | None:
    """None for a graph that cannot pause by itself."""
    given = (graph.config or {}).get("configurable", {}) | (config or {}).get("configurable", {})
    can_pause = graph.checkpointer not in (None, True, False) and not given.get("checkpoint_ns")
    return (
        ["langgraph", {"thread_id": str(given["thread_id"])}]
        if can_pause and "thread_id" in given
        else None
    )


def _continues(input: Any) -> bool:
    return input is None or isinstance(input, Command)


def _run(gates: Gates, original: Any, tool: Any, tool_input: Any, *args: Any, **more: Any) -> Any:
    def body() -> Any:
        return _checked(original(tool_input, *args, **more))

    return _output(
        *gates.call(tool.name, _arguments(tool, tool_input), body, _function_of(tool)), tool, more
    )


async def _arun(
    gates: Gates, original: Any, tool: Any, tool_input: Any, *args: Any, **more: Any
) -> Any:
    async def body() -> Any:
        return _checked(await original(tool_input, *args, **more))

    arguments = _arguments(tool, tool_input)
    return _output(
        *await gates.call_async(tool.name, arguments, body, _function_of(tool)), tool, more
    )


def _arguments(tool: Any, tool_input: Any) -> Any:
    if isinstance(tool_input, dict):
        return tool._filter_injected_args(tool_input)
    return {next(iter(tool.args), "input"): tool_input}


def _function_of(tool: Any) -> object:
    return getattr(tool, "coroutine", None) or getattr(tool, "func", None)


def _checked(output: Any) -> Any:
    if isinstance(output, ToolMessage) and output.status == "error":
        raise ToolFailed(output)
    return output


def _output(result: Any, was_read_back: bool, tool: Any, more: dict[str, Any]) -> Any:
    call_id = more.get("tool_call_id")
    return _format_output(result, None, call_id, tool.name, "success") if was_read_back else result


class _Models(BaseCallbackHandler):
    """A handler is a gate only if it is synchronous, inline, and allowed to raise."""

    raise_error = run_inline = True

    def __init__(self) -> None:
        # LangChain reports no end for a call that is cancelled, so its agent holds on to it.
        self._open = weakref.WeakValueDictionary[UUID, wakelog.ModelCall]()

    def on_llm_start(self, serialized: Any, prompts: Any, *, run_id: UUID, **more: Any) -> None:
        if _gates is not None:
            known = more.get("metadata") or {}
            name = known.get("ls_model_name") or (serialized or {}).get("name") or "unnamed"
            call = wakelog.model_call(name, provider=known.get("ls_provider"))
            if contextvars.copy_context().run(call.begin):
                self._open[run_id] = call

    on_chat_model_start = on_llm_start  # type: ignore[assignment]

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        if call := self._open.pop(run_id, None):
            first = next((each for some in response.generations for each in some), None)
            usage = getattr(getattr(first, "message", None), "usage_metadata", None) or {}
            call.usage(
                input_tokens=usage.get("input_tokens"),
                output_tokens=usage.get("output_tokens"),
                cached_input_tokens=usage.get("input_token_details", {}).get("cache_read"),
                reasoning_tokens=usage.get("output_token_details", {}).get("reasoning"),
            )
            call.__exit__(None, None, None)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if call := self._open.pop(run_id, None):
            call.__exit__(None, error, None)
