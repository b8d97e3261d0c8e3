"""What is particular to MCP's clients and servers."""

import asyncio
import os
import sys

import pytest
from mcp import Client, StdioServerParameters, types
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel, Field
from starlette.testclient import TestClient

import wakelog
from frameworks import HAS_CLIENT_MIDDLEWARE, labels, states
from support import program
from wakelog.format.span_ids import span_id_of, trace_id_of
from wakelog_plugins.adapters.mcp import Wakelog, attach

KEYED = {"idempotency_key": lambda order: order}
sides = pytest.mark.parametrize("side", ["server", "client"][: 1 + HAS_CLIENT_MIDDLEWARE])
needs_middleware = pytest.mark.skipif(not HAS_CLIENT_MIDDLEWARE, reason="clients need MCP 2.4")


class Receipt(BaseModel):
    receipt_id: str = Field(alias="receiptId")


def server_of(function):
    server = MCPServer("shop", log_level="CRITICAL")
    server.add_tool(function, name="refund")
    return server


def call(server, side, orders=("A",), client=None, **options):
    async def main():
        ours = {"middleware": [Wakelog(**options)]} if side == "client" else {}
        async with Client(server, **ours, **client or {}) as connected:
            return [await connected.call_tool("refund", {"order": order}) for order in orders]

    if side == "server":
        attach(server, **options)
    return asyncio.run(main())


def pays(order: str) -> str:
    return "paid"


@sides
@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (dict[str, int] | None, {"a": 1}),
        (dict[str, int], {"a": 1}),
        (Receipt | None, Receipt(receiptId="r")),
        (Receipt, Receipt(receiptId="r")),
        (list[int], [1, 2]),
        (str, "paid"),
    ],
)
def test_a_read_back_has_the_tools_own_shape(side, annotation, value):
    def refund(order: str) -> annotation:
        return value

    guard = KEYED | {"verify": lambda order: value, "verify_first": False}
    own, found = call(server_of(refund), side, "AA", tools={"refund": guard})
    assert (found.content, found.structured_content) == (own.content, own.structured_content)


@sides
@pytest.mark.parametrize("is_decorated", [False, True])
def test_a_keyed_tool_that_asks_first_pays_once(side, is_decorated):
    paid = []

    async def refund(order: str, ctx: Context) -> str | types.InputRequiredResult:
        if not ctx.input_responses:
            schema = {"type": "object", "properties": {}}
            form = types.ElicitRequestFormParams(message="sure?", requested_schema=schema)
            return types.InputRequiredResult(
                input_requests={"ok": types.ElicitRequest(params=form)}
            )
        paid.append(order)
        return "paid"

    async def yes(ctx, params):
        return types.ElicitResult(action="accept", content={})

    server = server_of(wakelog.tool(refund, name="refund", **KEYED) if is_decorated else refund)
    tools = None if is_decorated else {"refund": KEYED}
    call(server, side, client={"elicitation_callback": yes}, tools=tools)
    assert paid == ["A"]


def test_an_error_that_a_decorated_tool_returns_leaves_its_effect_in_doubt():
    @wakelog.tool(name="refund", **KEYED)
    def refund(order: str) -> types.CallToolResult:
        return types.CallToolResult(content=[], is_error=True)

    _, second = call(server_of(refund), "server", "AA")
    assert "UnverifiedRetry" in second.content[0].text


@sides
def test_a_failed_call_is_a_failed_run(side):
    def refund(order: str) -> str:
        raise TimeoutError

    assert call(server_of(refund), side)[0].is_error
    assert states() == ["failed"]


@pytest.mark.parametrize("is_decorated", [False, True])
def test_a_refusal_is_a_tool_error_that_the_model_can_read(is_decorated):
    server = server_of(wakelog.tool(pays, name="refund", **KEYED) if is_decorated else pays)
    _, second = call(server, "server", "AA", tools=None if is_decorated else {"refund": KEYED})
    assert second.is_error
    assert "AlreadyApplied" in second.content[0].text


def test_a_failed_journal_is_a_tool_error_without_its_details(store):
    store.break_down()
    (result,) = call(server_of(pays), "server", store=store)
    assert (result.is_error, "disk" in result.content[0].text) == (True, False)
    store.error = None


def test_a_server_knows_what_left_nothing_in_doubt(recorded):
    errors = [ConnectionRefusedError(), wakelog.NotApplied("a person said no")]

    def refund(order: int) -> str:
        if errors:
            raise errors.pop()
        return "paid"

    guard = {"idempotency_key": lambda order: "one", "not_applied": ConnectionRefusedError}
    results = call(server_of(refund), "server", ["five", 5, 5, 5], tools={"refund": guard})
    assert [result.is_error for result in results] == [True, True, True, False]
    assert "a person said no" in results[1].content[0].text


def test_a_direct_call_of_a_servers_tool_is_gated(recorded):
    attach(server := server_of(pays), tools={"refund": KEYED})
    asyncio.run(server.call_tool("refund", {"order": "A"}))
    with pytest.raises(wakelog.AlreadyApplied):
        asyncio.run(server.call_tool("refund", {"order": "A"}))


def test_a_server_may_find_the_tenant_itself():
    tenants = iter(["acme", "globex", "acme"])
    options = {"tools": {"refund": KEYED}, "tenant_of": lambda ctx: next(tenants)}
    results = call(server_of(pays), "server", "AAA", **options)
    assert [result.is_error for result in results] == [False, False, True]


@needs_middleware
def test_the_clients_tenant_is_not_told_to_other_servers():
    seen = []

    def refund(order: str, ctx: Context) -> str:
        seen.append(str(ctx.request_context.meta))
        return "paid"

    call(server_of(refund), "client", tenant="acme")
    assert ("traceparent" in seen[0], "acme" in seen[0]) == (True, False)


@needs_middleware
def test_the_clients_tenant_and_trace_cross_to_a_server_in_another_process(recorded):
    source = """
        from mcp.server.mcpserver import MCPServer
        from wakelog_plugins.adapters.mcp import attach

        server = MCPServer("shop")
        server.add_tool(lambda order: "paid", name="refund")
        attach(server, {"refund": {"idempotency_key": lambda order: order}}, store="server.sqlite")
        server.run()
    """
    tenants, errors = ["acme", "acme", "globex"], []

    async def main():
        server = StdioServerParameters(
            command=sys.executable, args=[str(program(source))], env=dict(os.environ)
        )
        async with Client(server, middleware=[Wakelog()]) as client:
            for tenant in tenants:
                async with wakelog.run(tenant=tenant) as run:
                    errors.append((await client.call_tool("refund", {"order": "A"})).is_error)
        return run

    run = asyncio.run(main())
    assert (errors, labels("server.sqlite")) == (
        [False, True, False],
        [{"tenant": t} for t in tenants],
    )
    with wakelog.open_journal("server.sqlite") as journal:
        parent = next(journal.events(journal.find("last")))["payload"]["otel"]["parent"]
    span_id = span_id_of(run.id, recorded.calls("refund")[-1].start["event_id"])
    assert parent == {"trace_id": trace_id_of(run.id).hex(), "span_id": span_id.hex()}


def test_an_authenticated_client_cannot_claim_the_keys_of_another():
    class Verifier:
        async def verify_token(self, token):
            client, subject, _ = token.split(".")
            return AccessToken(token=token, client_id=client, subject=subject, scopes=[])

    auth = AuthSettings(issuer_url="http://127.0.0.1", resource_server_url=None)
    server = MCPServer("shop", token_verifier=Verifier(), auth=auth, log_level="CRITICAL")
    server.add_tool(pays, name="refund")
    attach(server, {"refund": KEYED})
    app = server.streamable_http_app(stateless_http=True, json_response=True)

    def is_paid(token, claimed):
        params = {"name": "refund", "arguments": {"order": "A"}}
        params["_meta"] = {"wakelog/tenant": claimed}
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        headers = {"authorization": f"Bearer {token}", "accept": "application/json"}
        return not web.post("/mcp", json=request, headers=headers).json()["result"].get("isError")

    with TestClient(app, base_url="http://127.0.0.1:8000") as web:
        assert all(is_paid(token, "acme") for token in ("a.u.1", "a.v.1", "b.u.1"))
        assert is_paid("a.u.1", "globex")
        assert is_paid("a.u.1", None)
        assert is_paid("c.u.1", '{"client": "a", "subject": "u"}')
        assert not is_paid("a.u.2", "acme")  # A new token is the same principal's.
