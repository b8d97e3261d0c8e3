import asyncio
import json

import anthropic
import openai
import pydantic
import pytest

import wakelog
from conversing import EMAIL, SECRET, all_that_is_kept, content_text, exported, facts, said, text
from model_server import KEY, USAGE, VECTOR, Turn, ask, request_for, resource_of
from support import calls_of, payloads_of
from wakelog_plugins.adapters import anthropic as anthropic_adapter, openai as openai_adapter

CALL = Turn("Let me look.", ("look_up", {"order": "A-17"}))
CONNECTION_ERRORS = (openai.APIConnectionError, anthropic.APIConnectionError)
API_ERRORS = (openai.APIError, anthropic.APIError)


def outcomes(run):
    return [outcome for _, _, outcome in calls_of(run)]


def plain(client, api):
    return ask(client, api).model_dump()


def streamed(client, api):
    return [event.model_dump() for event in ask(client, api, stream=True)]


def by_helper(client, api):
    with resource_of(client, api).stream(**request_for(api)) as stream:
        return [event.type for event in stream]


def raw(client, api):
    return (
        resource_of(client, api).with_raw_response.create(**request_for(api)).parse().model_dump()
    )


def unread_at_first(client, api):
    with resource_of(client, api).with_streaming_response.create(**request_for(api)) as response:
        return response.json()


def check_whole(run, api, *, is_streamed):
    (told,), (sent,), (answered,) = facts(run), said(run, "input"), said(run, "output")
    provider = "anthropic" if api == "messages" else "openai"
    assert told["provider_metadata"] == {"model_id": "m", "provider_name": provider}
    assert (told["response_model"], told["usage"]) == ("m-2027", USAGE)
    assert told["finish_reasons"] == ["tool_use" if api == "messages" else "tool_calls"]
    assert ("time_to_first_token_us" in told) == is_streamed
    assert sent.messages == [text("system", "Be brief."), text("user", "Where is my refund?")]
    ((words, call),) = [message["parts"] for message in answered.messages]
    assert words == {"type": "text", "content": "Let me look."}
    assert (call["type"], call["name"], call["arguments"]) == ("tool_call", *CALL.tool)
    assert answered.messages[0]["finish_reason"] == "tool_call"
    assert outcomes(run) == ["returned"]


@pytest.mark.parametrize(
    "way",
    [
        plain,
        streamed,
        *(pytest.param(way, marks=pytest.mark.slow) for way in (by_helper, raw, unread_at_first)),
    ],
)
def test_a_call_is_recorded_and_nothing_is_changed(server, api, way):
    server.turns = [CALL, CALL]
    with server.client(api) as client:
        bare = way(client, api)
        detach = (anthropic_adapter if api == "messages" else openai_adapter).attach(capture=True)
        with wakelog.run() as run:
            watched = way(client, api)
            detach()
            ask(client, api)
    assert watched == bare
    assert server.requests[0] == server.requests[1]
    check_whole(run, api, is_streamed=way in (streamed, by_helper))


@pytest.mark.parametrize("stream", [False, True])
def test_an_async_call(server, api, attached, stream):
    async def main():
        async with server.client(api, is_async=True) as client, wakelog.run() as run:
            reply = await ask(client, api, stream=stream)
            assert [event async for event in reply] if stream else reply.model == "m-2027"
        return run

    server.turns = [CALL]
    check_whole(asyncio.run(main()), api, is_streamed=stream)


def test_the_parse_helper(server, client, api):
    class Refund(pydantic.BaseModel):
        days: int

    server.turns = [Turn('{"days": 3}')]
    key = {"chat": "response_format", "responses": "text_format", "messages": "output_format"}[api]
    with wakelog.run() as run:
        reply = resource_of(client, api).parse(**request_for(api), **{key: Refund})
    parsed = (
        reply.choices[0].message.parsed
        if api == "chat"
        else reply.output_parsed
        if api == "responses"
        else reply.parsed_output
    )
    assert parsed == Refund(days=3)
    assert said(run, "output")[0].messages == [
        text("assistant", '{"days": 3}', finish_reason="stop")
    ]


def test_embeddings(server, attached):
    with server.client("embeddings") as client, wakelog.run() as run:
        assert client.embeddings.create(model="e", input=["one", "two"]).data[0].embedding == VECTOR
        client.embeddings.create(model="e", input=[9906, 1917])
    told, (words, tokens) = facts(run)[0], said(run, "input")
    assert (told["operation"], told["usage"]["input_tokens"]) == ("embeddings", 8)
    assert words.messages == [text("user", "one"), text("user", "two")]
    assert tokens.messages[0]["parts"][0].keys() == {"type", "modality", "size", "digest"}


@pytest.mark.parametrize("stream", [False, True])
def test_each_attempt_is_a_call(server, client, api, stream):
    server.turns = [Turn(status=429), Turn(status=500)]
    with wakelog.run() as run:
        list(ask(client, api, stream=stream))
    told = [(each["provider_attempt"], each.get("runtime_error_code")) for each in facts(run)]
    assert told == [(0, "RateLimitError"), (1, "InternalServerError"), (2, None)]
    assert len({each["input_digest"] for each in facts(run)}) == 1


def test_a_budget_stops_a_retry(server, client, api):
    server.turns = [Turn(status=429)]
    with pytest.raises(wakelog.BudgetExceeded), wakelog.run(budget=wakelog.Budget(model_calls=1)):
        ask(client, api)
    assert len(server.requests) == 1


def test_the_kill_switch_holds(server, client, api):
    with pytest.raises(wakelog.Cancelled), wakelog.run() as run:
        run.pipeline.kill(run.id)
        ask(client, api)
    assert not server.requests


def test_a_server_that_hangs_up(server, client, api):
    server.turns = [Turn(ending="hang up")]
    with wakelog.run() as run, pytest.raises(CONNECTION_ERRORS):
        ask(client.with_options(max_retries=0), api)
    assert facts(run)[0]["runtime_error_code"] == "APIConnectionError"


@pytest.mark.parametrize("ending", ["cut", "error"])
def test_a_stream_that_fails_keeps_what_had_come(server, client, api, ending):
    server.turns = [Turn("Fourteen chars and more", ending=ending)]
    with wakelog.run() as run, pytest.raises(API_ERRORS) as raised:
        streamed(client, api)
    assert facts(run)[0]["runtime_error_code"] == raised.type.__name__
    assert "output_tokens" not in facts(run)[0].get("usage", {})
    assert said(run, "output")[0].messages == [
        text("assistant", "Fourteen chars", finish_reason=None)
    ]


def test_a_stream_that_is_cut_inside_a_secret_keeps_none_of_it(server, client, api):
    server.turns = [Turn(f"A {SECRET[:21]}", ending="cut")]
    with wakelog.run() as run, pytest.raises(API_ERRORS):
        streamed(client, api)
    assert said(run, "output")[0].messages[0]["parts"][0]["content"] == "A [redacted:cut]"
    assert SECRET[:10] not in all_that_is_kept()


@pytest.mark.slow
@pytest.mark.parametrize("fate", ["closed", "dropped", "kept"])
def test_a_stream_that_is_left_keeps_what_had_come(server, client, api, fate):
    server.turns = [Turn("Seven c" + "." * 700)]
    with wakelog.run() as run:
        stream = ask(client, api, stream=True)
        while "Seven c" not in next(stream).model_dump_json():
            pass
        response = stream.response
        if fate == "closed":
            stream.close()
        elif fate == "dropped":
            del stream
    response.close()
    assert outcomes(run) == ["abandoned"]
    assert said(run, "output")[0].messages[0]["parts"][0]["content"].startswith("Seven c")


def test_an_async_stream_that_is_left_or_cancelled(server, attached):
    async def read_one(client, has_read):
        async for _ in await ask(client, "chat", stream=True):
            has_read.set()
            await asyncio.Event().wait()

    async def main():
        async with server.client("chat", is_async=True) as client, wakelog.run() as run:
            async with await ask(client, "chat", stream=True) as stream:
                await anext(stream)
            reading = asyncio.create_task(read_one(client, has_read := asyncio.Event()))
            await has_read.wait()
            reading.cancel()
            await asyncio.wait([reading])
        return run

    server.turns = [Turn("." * 700)] * 2
    assert outcomes(asyncio.run(main())) == ["abandoned"] * 2


def test_a_call_outside_any_run_has_one_of_its_own(client, api):
    plain(client, api), streamed(client, api)
    with wakelog.open_journal() as journal:
        assert [run.state for run in journal.runs()] == ["succeeded"] * 2


def test_a_block_and_a_client_record_one_call(server, client, api):
    server.turns = [Turn(status=429), CALL]
    with wakelog.run() as run:
        with wakelog.model_call("m", provider="anthropic" if api == "messages" else "openai"):
            ask(client, api)
        with wakelog.run("two") as _, wakelog.model_call("m"):
            ask(client, api), ask(client, api)
    assert [each["usage"] for each in facts(run)] == [USAGE] * 3
    assert said(run, "output")[0].messages[0]["parts"][0]["content"] == "Let me look."


def test_no_canary_is_kept(server, client, api):
    secrets = f"{SECRET} for {EMAIL}"
    leak = Turn(secrets, ("log_in", {"password": "hunter2!x", "note": secrets}))
    server.turns = [leak, leak, Turn(f"{secrets} and {KEY}", status=401)]
    with wakelog.run(capture_errors=True) as run, pytest.raises(API_ERRORS):
        ask(client, api, secrets, extra_headers={"x-team": "blue-heron"})
        streamed(client, api)
        ask(client, api, extra_body={"mcp_servers": [{"headers": {"x": "blue-heron"}}]})
    kept = all_that_is_kept() + "".join(
        exported(run, name) for name in ("messages", "tape", "native", "otel", "html")
    )
    assert "for [redacted:email" in kept
    assert not [
        each for each in (SECRET[8:20], "lovelace", "hunter2", KEY, "heron") if each in kept
    ]
    assert "Be brief" not in exported(run, "native") + exported(run, "otel") + exported(run, "html")


def test_without_capture_no_text_is_kept(server, client, api):
    openai_adapter.attach(), anthropic_adapter.attach()
    server.turns = [CALL, CALL, Turn("No refund.", status=400)]
    with pytest.raises(API_ERRORS), wakelog.run() as run:
        streamed(client, api)
        wakelog.tool(lambda order: None, name="look_up")("A-17")
        plain(client, api), plain(client, api)
    assert facts(run)[0]["usage"] == USAGE
    assert facts(run, "tool:")[0]["tool_call_id"].startswith(("call_Xq9", "toolu_01"))
    kept = all_that_is_kept() + exported(run, "messages")
    assert not [each for each in ("refund", "Be brief", "Let me", "A-17") if each in kept]


def test_an_answer_that_is_sent_back_is_not_stored_again(server, client, api, store):
    server.turns = [CALL]
    with wakelog.run(store=store) as run:
        reply, request = ask(client, api), request_for(api)
        if api == "responses":
            request["input"] = [{"role": "user", "content": request["input"]}, *reply.output]
        else:
            answer = (
                reply.choices[0].message
                if api == "chat"
                else {"role": "assistant", "content": reply.content}
            )
            request["messages"].append(answer)
        resource_of(client, api).create(**request)
    kept = content_text(store)
    assert [kept.count(each) for each in ("Be brief", "my refund", "Let me", "A-17")] == [1] * 4
    assert "A-17" in json.dumps(said(run, "input")[1].messages)


def test_the_time_limit_of_the_client_or_of_the_request_is_recorded(server, client, api, pipeline):
    with pipeline.run() as run:
        ask(client.with_options(timeout=90), api)
        ask(client, api, timeout=45.5)
    starts = payloads_of(run, "agent_decision_provider_call_attempted")
    assert [each["timeout_ms"] for each in starts] == [90_000, 45_500]
