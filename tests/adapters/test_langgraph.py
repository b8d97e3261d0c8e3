"""What is particular to LangGraph and LangChain."""

import asyncio
import json

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import BaseLLM, GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import Generation, LLMResult
from langchain_core.tools import StructuredTool, ToolException, tool
from langgraph import errors, runtime
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

import wakelog
from frameworks import LangGraph, labels, states, usages
from support import cli

KEYED = {"idempotency_key": lambda order: order}
THREAD = {"configurable": {"thread_id": "t"}}


@pytest.fixture(params=["invoke", "ainvoke"])
def invoke(request):
    if request.param == "invoke":
        return lambda runnable, *args: runnable.invoke(*args)
    return lambda runnable, *args: asyncio.run(runnable.ainvoke(*args))


def graph_of(*nodes):
    builder = StateGraph(MessagesState).add_sequence([(f"n{n}", f) for n, f in enumerate(nodes)])
    return builder.add_edge(START, "n0").compile(checkpointer=InMemorySaver())


def call_of(name, order="A"):
    return {"type": "tool_call", "id": "c", "name": name, "args": {"order": order}}


def ask_to_refund(invoke, graph, thread, answer):
    config = {"configurable": {"thread_id": thread}}
    invoke(graph, {"messages": [AIMessage("", tool_calls=[call_of("refund")])]}, config)
    return invoke(graph, Command(resume=answer), config)["messages"][-1].content


def confirm(state):
    interrupt("sure?")


def confirm_twice(state):
    interrupt("sure?")
    interrupt("really?")


@pytest.mark.parametrize("asking", [[confirm, confirm], [confirm_twice]])
def test_interrupts_in_a_row_keep_one_run_and_its_budget(asking, invoke):
    paid = []
    pay = wakelog.tool(lambda state: paid.append(1), name="pay")
    graph = graph_of(pay, *asking, pay)
    with LangGraph(budget=wakelog.Budget(tool_calls=1)):
        for given in ({"messages": []}, Command(resume="yes")):
            invoke(graph, given, THREAD)
            assert states() == ["paused"]
        with pytest.raises(wakelog.BudgetExceeded):
            invoke(graph, Command(resume="yes"), THREAD)
    assert (paid, states(), labels()) == ([1], ["failed"], [{"session": "t"}] * 3)


def test_new_input_drops_a_pause_even_one_that_was_killed(pipeline):
    attempts = iter([KeyError, dict])

    def flaky(state):
        if state["messages"][-1].content == "ask":
            interrupt("sure?")
        if next(attempts) is KeyError:
            raise KeyError

    graph = graph_of(flaky)
    with LangGraph():
        graph.invoke({"messages": ["ask"]}, THREAD)
        pipeline.kill("last")
        with pytest.raises(KeyError):
            graph.invoke({"messages": ["new"]}, THREAD)
        graph.invoke(None, THREAD)
    assert states() == ["cancelled", "failed", "succeeded"]


@pytest.mark.parametrize("decorator", [wakelog.tool, wakelog.step])
def test_an_interrupt_in_a_decorated_function_is_a_pause(decorator, recorded):
    with LangGraph():
        graph_of(decorator(confirm)).invoke({"messages": []}, THREAD)
    assert {call.outcome for call in recorded.calls()} == {"paused"}


@pytest.mark.parametrize("is_decorated", [False, True])
def test_a_no_inside_a_keyed_tool_leaves_it_free_and_a_yes_pays_at_once(is_decorated, invoke):
    bank = []

    def refund(order: str):
        """Refund an order."""
        if interrupt("ok?") != "yes":
            raise wakelog.NotApplied("a person said no")
        bank.append(order)
        return "paid"

    guard = KEYED | {"verify": lambda order: "found" if order in bank else None}
    graph = graph_of(
        ToolNode([tool(wakelog.tool(refund, name="refund", **guard) if is_decorated else refund)])
    )
    with LangGraph(tools=None if is_decorated else {"refund": guard}):
        answers = [ask_to_refund(invoke, graph, *each) for each in (("a", "no"), ("b", "yes"))]
    assert (answers, bank) == (["a person said no", "paid"], ["A"])


def test_a_no_that_is_returned_as_text_is_not_applied(invoke):
    bank = []

    @tool
    def refund(order: str):
        """Refund an order."""
        if interrupt("ok?") != "yes":
            return "rejected"
        bank.append(order)
        return "paid"

    def states():
        return [each["state"] for each in json.loads(cli("effects", "--all", "--json").stdout)]

    guard = KEYED | {"verify": lambda order: "found" if bank else None, "settle": 0}
    graph = graph_of(ToolNode([refund]))
    with LangGraph(tools={"refund": guard}):
        assert (ask_to_refund(invoke, graph, "a", "no"), states()) == ("rejected", ["unknown"])
        assert (ask_to_refund(invoke, graph, "b", "yes"), states()) == ("paid", ["applied"])
    assert bank == ["A"]
    cli("audit", "--trace", "last")


@pytest.mark.parametrize("has_verify", [False, True])
def test_a_tool_that_pays_before_its_interrupt_does_not_pay_again(has_verify):
    bank = []

    @tool
    def refund(order: str):
        """Refund an order."""
        bank.append(order)
        return interrupt("send a receipt?")

    graph = graph_of(ToolNode([refund]))
    verify = {"verify": lambda order: "found" if bank else None} if has_verify else {}
    with LangGraph(tools={"refund": KEYED | verify}):
        try:
            answer = ask_to_refund(lambda g, *args: g.invoke(*args), graph, "a", "yes")
        except wakelog.UnverifiedRetry as refusal:
            answer = str(refusal)
    assert bank == ["A"]
    assert ("found" if has_verify else "not_applied=wakelog.Paused") in answer


@pytest.mark.parametrize("given", [{"order": "A"}, call_of("refund")])
def test_a_handled_error_is_a_failure_with_or_without_a_call_id(given, invoke, recorded):
    async def in_a_loop(order: str):
        refund(order)

    def refund(order: str):
        """Refund an order."""
        raise ToolException("the bank timed out")

    handled = StructuredTool.from_function(refund, in_a_loop, handle_tool_error=True)
    with LangGraph(tools={"refund": KEYED}):
        assert "timed out" in str(invoke(handled, given))
        with pytest.raises(wakelog.UnverifiedRetry):
            invoke(handled, given)
    assert recorded.calls("refund")[0].end["payload"]["runtime_error_code"] == "ToolException"


def test_handled_invalid_arguments_leave_nothing_in_doubt(recorded):
    def refund(order: int):
        """Refund an order."""
        return "paid"

    handled = StructuredTool.from_function(refund, handle_validation_error=True)
    with LangGraph(tools={"refund": {"idempotency_key": lambda order: "the same"}}):
        assert [handled.invoke({"order": each}) for each in ("five", 5)][1] == "paid"
    assert [call.outcome for call in recorded.calls()] == ["failed", "returned"]


def test_a_read_back_has_its_artifact(invoke):
    @tool(response_format="content_and_artifact")
    def render(order: str):
        """Render a receipt."""

    with LangGraph(tools={"render": KEYED | {"verify": lambda order: ("text", {"pdf": 1})}}):
        message = invoke(render, call_of("render"))
        assert (message.content, message.artifact) == ("text", {"pdf": 1})
        assert invoke(render, {"order": "A"}) == "text"


def test_a_tool_that_calls_itself_is_gated_each_time(recorded):
    @tool
    def walk(depth: int):
        """Walk down."""
        return depth and walk.invoke({"depth": depth - 1})

    with LangGraph():
        walk.invoke({"depth": 2})
    assert len(recorded.calls("walk")) == 3


def test_the_undecorated_half_of_a_tool_is_gated(recorded):
    async def twin(order: str): ...

    halves = StructuredTool.from_function(
        lambda order: "ok", wakelog.tool(twin), name="half", description="A tool."
    )
    with LangGraph():
        halves.invoke({"order": "A"})
    recorded.assert_ran("half", times=1)


def test_calls_outside_a_graph_have_the_adapters_options_and_the_kill_switch(invoke):
    model = GenericFakeChatModel(messages=iter(["a", "b"]))
    with LangGraph(store="other.sqlite", tenant="acme"):
        invoke(model, "hello")
        invoke(tool(lambda order: order, description="A tool."), {"order": "A"})
        with wakelog.Pipeline(store="other.sqlite") as other:
            other.kill(None)
        with pytest.raises(wakelog.Cancelled):
            invoke(model, "hello")
    assert states("other.sqlite") == ["succeeded", "succeeded", "cancelled"]
    assert labels("other.sqlite") == [{"tenant": "acme"}] * 3


def test_a_models_stream_is_one_call_that_its_consumer_is_not_inside(recorded):
    async def consume():
        return [running_target() async for _ in model.astream("hello")]

    from wakelog.plugin import running_target

    model = GenericFakeChatModel(messages=iter(["a b", "c d"]))
    with LangGraph():
        targets = [running_target() for _ in model.stream("hello")] + asyncio.run(consume())
    assert (set(targets), states()) == ({None}, ["succeeded"] * 2)
    assert [call.outcome for call in recorded.calls()] == ["returned"] * 2


def test_an_answer_from_the_cache_spends_nothing(invoke, recorded):
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    answers = iter([AIMessage("hi", usage_metadata=usage)])
    model = GenericFakeChatModel(messages=answers, cache=InMemoryCache())
    with LangGraph(), wakelog.run():
        invoke(model, "hello")
        invoke(model, "hello")
    assert [usage["input_tokens"] for usage in usages(recorded)] == [10, 0]


def test_a_completion_models_usage(invoke, recorded):
    class Model(BaseLLM):
        @property
        def _llm_type(self):
            return "canned"

        def _generate(self, prompts, *_, **__):
            usage = {"token_usage": {"prompt_tokens": 7, "completion_tokens": 2}}
            return LLMResult(generations=[[Generation(text="hi")]], llm_output=usage)

    with LangGraph():
        invoke(Model(), "hello")
    assert usages(recorded) == [{"input_tokens": 7, "output_tokens": 2}]


def test_a_batch_is_held_to_its_budget():
    answers = iter(["a"] * 5)
    budget = wakelog.Budget(model_calls=2)
    with LangGraph(), pytest.raises(wakelog.BudgetExceeded), wakelog.run(budget=budget):
        GenericFakeChatModel(messages=answers).batch(["hello"] * 5)
    assert len(list(answers)) == 3


@pytest.mark.parametrize("given", [None, "mine"])
def test_the_thread_is_the_session_unless_the_user_has_named_one(given):
    with LangGraph(), wakelog.run(session=given):
        graph_of(lambda state: None).invoke({"messages": []}, THREAD)
    with LangGraph(session=given):
        graph_of(lambda state: None).invoke({"messages": []}, THREAD)
    assert labels() == [{"session": given or "t"}] * 2


@pytest.mark.parametrize("is_decorated", [False, True])
@pytest.mark.parametrize("in_command", [False, True])
def test_an_error_message_that_a_tool_returns_is_a_failure(is_decorated, in_command, recorded):
    def refund(order: str):
        """Refund an order."""
        message = ToolMessage("the bank timed out", tool_call_id="c", status="error")
        return Command(update={"messages": [message]}) if in_command else message

    refund = tool(wakelog.tool(refund, name="refund", **KEYED) if is_decorated else refund)
    with LangGraph(tools=None if is_decorated else {"refund": KEYED}):
        refund.invoke(call_of("refund"))
        with pytest.raises(wakelog.UnverifiedRetry):
            refund.invoke(call_of("refund"))


def test_a_drained_graph_goes_on_in_its_run():
    control = runtime.RunControl()
    graph = graph_of(lambda state: control.request_drain(), lambda state: None)
    with LangGraph():
        with pytest.raises(errors.GraphDrained):
            graph.invoke({"messages": []}, THREAD, control=control)
        assert states() == ["paused"]
        graph.invoke(None, THREAD)
    assert states() == ["succeeded"]


@pytest.mark.parametrize("decorator", [wakelog.tool, wakelog.step])
def test_a_command_for_the_parent_graph_is_no_failure_of_a_decorated_node(decorator, recorded):
    inner = StateGraph(MessagesState).add_node("n", lambda state: Command(graph=Command.PARENT))
    inner = inner.add_edge(START, "n").compile()
    with LangGraph():
        graph_of(decorator(lambda state: inner.invoke(state))).invoke({"messages": []}, THREAD)
    assert [call.outcome for call in recorded.calls()] == ["returned"] * 3


def test_a_model_call_that_times_out_ends_its_run():
    class Slow(GenericFakeChatModel):
        async def _agenerate(self, *args, **kwargs):
            limits[0].reschedule(0)
            await asyncio.Event().wait()

    async def main():
        async with asyncio.timeout(None) as limit:
            limits.append(limit)
            await Slow(messages=iter([])).ainvoke("hello")

    limits = []
    with LangGraph(), pytest.raises(TimeoutError):
        asyncio.run(main())
    assert states() == ["cancelled"]
