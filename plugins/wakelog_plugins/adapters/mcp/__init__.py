"""The adapter for the MCP SDK: `attach(server)`, or `Client(..., middleware=[Wakelog()])`."""

import functools
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from contextvars import ContextVar
from typing import Any, Unpack

from mcp.server import ServerRequestContext
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import ValidationError

import wakelog
from wakelog.plugin import (
    Gates,
    RunOptions,
    ToolFailed,
    Tools,
    report_failure,
    running_target,
    running_tenant,
)
from wakelog_plugins.adapters.mcp import crossing, results

# This names the tool whose request has passed the middleware, until the server calls that tool.
_admitted = ContextVar[str | None]("wakelog.mcp", default=None)


class Wakelog:
    """Middleware for a client or a server. Outside a run, each call is a run of its own.

    On a server, `tenant_of` finds a request's tenant in its context, in place of its principal.
    """

    def __init__(
        self,
        tools: Tools | None = None,
        *,
        tenant_of: Callable[[ServerRequestContext[Any, Any]], str | None] | None = None,
        **options: Unpack[RunOptions],
    ) -> None:
        self._gates, self._options = Gates(tools, {}, options), options
        self._tenant_of = tenant_of
        self._trusts_clients = tenant_of is None and options.get("tenant") is None
        self.tool_of: Callable[[str], Any] = lambda name: None  # Only `attach` knows the tools.

    async def __call__(self, ctx: Any, call_next: Any) -> Any:
        is_server = isinstance(ctx, ServerRequestContext)
        if ctx.method != "tools/call":
            result = await call_next(ctx)
            asks = is_server and self._trusts_clients
            return crossing.asking_for_tenants(ctx.method, result) if asks else result
        parameters = ctx.params or {}
        name, arguments = str(parameters.get("name")), parameters.get("arguments") or {}
        arguments = arguments if isinstance(arguments, dict) else {"arguments": arguments}
        if is_server:
            return await self._serve(ctx, call_next, name, arguments)
        result, was_read_back = await self.call(
            name, arguments, lambda: call_next(crossing.with_context(ctx))
        )
        if was_read_back:
            return results.for_schema(result, await results.output_schema(ctx.context, name))
        return result

    async def call(
        self,
        name: str,
        arguments: dict[str, Any],
        send: Callable[[], Awaitable[Any]],
        **labels: Any,
    ) -> tuple[Any, bool]:
        """Gate a call, in a run that fails if the call does."""

        async def body() -> Any:
            result = await send()
            if failure := results.failure_in(result):
                raise failure
            return result

        gates, function = self._gates, getattr(self.tool_of(name), "fn", None)
        options: Any = labels | self._options
        joins_run = running_target() and not (gates.terms.governs or gates.settings or labels)
        try:
            async with nullcontext() if joins_run else wakelog.run(name, **options):
                result, was_read_back = await gates.call_async(name, arguments, body, function)
                if not was_read_back and results.is_error(result):
                    raise ToolFailed(result)
                return result, was_read_back
        except ToolFailed as failure:
            return failure.result, False

    async def _serve(self, ctx: Any, call_next: Any, name: str, arguments: dict[str, Any]) -> Any:
        async def send() -> Any:
            token = _admitted.set(name)
            try:
                return await call_next(ctx)
            finally:
                _admitted.reset(token)

        try:
            result, was_read_back = await self.call(name, arguments, send, **self._labels(ctx))
        except wakelog.OutcomeNotRecorded as lost:  # The tool has run, and its caller must know.
            return lost.result
        except wakelog.WakelogError as refusal:
            return results.for_refusal(refusal)
        return results.for_tool(result, self.tool_of(name)) if was_read_back else result

    def _labels(self, ctx: Any) -> dict[str, str]:
        labels = {"session": crossing.session_of(ctx)}
        if self._tenant_of:
            labels["tenant"] = self._tenant_of(ctx)
        elif running_tenant() is None:
            labels["tenant"] = crossing.tenant_of(ctx)
        return {name: value for name, value in labels.items() if value is not None}


def attach(
    server: MCPServer[Any],
    tools: Tools | None = None,
    *,
    tenant_of: Callable[[ServerRequestContext[Any, Any]], str | None] | None = None,
    **options: Unpack[RunOptions],
) -> None:
    """Gate the server's tools, whether a client calls them or the program itself does."""
    middleware = Wakelog(tools, tenant_of=tenant_of, **options)
    middleware.tool_of = server._tool_manager.get_tool
    server.middleware.append(middleware)
    # A second `attach` replaces the first here, since one gate is enough for a direct call.
    call_tool = functools.partial(type(server).call_tool, server)
    vars(server)["call_tool"] = functools.partial(_call_tool, middleware, call_tool)


async def _call_tool(
    middleware: Wakelog, original: Any, name: str, arguments: dict[str, Any], context: Any = None
) -> Any:
    send = functools.partial(_watched, functools.partial(original, name, arguments, context))
    if _admitted.get() == name:
        return await send()
    result, was_read_back = await middleware.call(name, arguments, send)
    return middleware.tool_of(name).fn_metadata.convert_result(result) if was_read_back else result


async def _watched(call_tool: Callable[[], Awaitable[Any]]) -> Any:
    """Report a tool's own exception, which the server wraps and then turns into a result."""
    token = _admitted.set(None)
    try:
        return await call_tool()
    except ToolError as error:
        cause = error.__cause__
        if cause is None or (isinstance(cause, ValidationError) and type(error) is ToolError):
            cause = wakelog.NotApplied("the server has refused the tool's name or arguments")
        report_failure(cause)
        if isinstance(error.__cause__, wakelog.WakelogError):
            raise ToolError(results.text_of(error.__cause__)) from error.__cause__
        raise
    finally:
        _admitted.reset(token)
