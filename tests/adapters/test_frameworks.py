"""One suite for all the adapters, on the real frameworks."""

import asyncio
import gc
import signal
from collections import Counter
from contextlib import suppress

import pytest
from opentelemetry.sdk.trace import TracerProvider

import frameworks
import wakelog
from support import CANARY, REPOSITORY, calls_of, cli, payloads_of, python, stored_text
from wakelog.plugin import hookimpl
from wakelog.runtime.calls import Call

every = pytest.mark.parametrize("framework", frameworks.ALL)
with_agents = pytest.mark.parametrize("framework", frameworks.WITH_AGENTS)


def drive(framework, tools, turns, options=None, **more):
    with framework(**options or {}) as driver:
        return asyncio.run(driver.run(tools, turns, **more))


def in_another_process(framework, source, status=0):
    start = f"""
        import asyncio
        sys.path.append({str(REPOSITORY / "tests")!r})
        import frameworks
        driver = frameworks.{framework.__name__}().__enter__()
    """
    return python(start + source, status=status)


def tool_calls(recorded):
    return [call for call in recorded.calls() if call.target_ref.startswith("tool:")]


def echo(text: str) -> str:
    return text


def fails(text: str) -> str:
    raise KeyError(text)


@every
@pytest.mark.parametrize(("stream", "times"), [(False, 1), (True, 1), (False, 2)])
def test_the_tree_has_each_call_once_with_its_true_outcome(framework, stream, times):
    with wakelog.run("job") as run:
        turns = [[("echo", "a"), ("fails", "b"), ("echo", "c")]]
        drive(framework, [echo, fails], turns, {"times": times}, stream=stream)
    calls, owner = Counter(calls_of(run)), "clerk" if framework.has_agents else "job"
    assert (calls.pop((owner, "echo", "returned")), calls.pop((owner, "fails", "failed"))) == (2, 1)
    if framework.has_agents:
        assert calls.pop(("job", "clerk", "returned")) == 1
        assert [(caller, outcome) for caller, _, outcome in calls.elements()] == [
            ("clerk", "returned")
        ] * 2
        usage = [
            each["usage"]["input_tokens"]
            for each in payloads_of(run, "agent_decision_provider_returned")
        ]
        assert usage == [10, 10] or (
            stream and framework is frameworks.PydanticAi and len(usage) == 2
        )
    else:
        assert not calls


@every
def test_once_the_journal_fails_no_body_runs_though_the_framework_goes_on(framework, store):
    ran = []

    def pay(text: str) -> str:
        ran.append(text)
        return text

    class Breaker:
        @hookimpl
        def wakelog_observe(self, events):
            if "tool:pay" in str(events):
                store.break_down()

    with (
        pytest.raises(Exception, match="the disk is gone"),
        wakelog.run(store=store, observers=[Breaker()]),
    ):
        drive(framework, [pay], [[("pay", "a")], [("pay", "b")]])
    assert ran == []
    store.error = None


@every
def test_a_kill_inside_a_tool_leaves_its_call(framework, recorded):
    source = """
        def pay(text: str) -> str:
            os.kill(os.getpid(), 9)
        asyncio.run(driver.run([pay], [[("pay", "a")]]))
    """
    in_another_process(framework, source, status=-signal.SIGKILL)
    assert [(call.target_ref, call.outcome) for call in tool_calls(recorded)] == [
        ("tool:pay", "open")
    ]


@every
def test_a_time_out_is_verified_and_not_paid_twice(framework):
    bank = []

    def pay(text: str) -> str:
        bank.append(text)
        raise TimeoutError

    guard = {
        "idempotency_key": lambda text: text,
        "verify": lambda text: "found-it" if bank else None,
        "capture": ["text"],
    }
    result = drive(framework, [pay], [[("pay", "p1")], [("pay", "p1")]], {"tools": {"pay": guard}})
    shown = getattr(result, "to_input_list", None) or getattr(
        result, "all_messages", lambda: result
    )
    assert (bank, "found-it" in str(shown())) == (["p1"], True)


@every
@pytest.mark.parametrize("stop", ["budget", "kill"])
def test_budgets_and_the_kill_switch_stop_framework_tools(framework, stop):
    ran = []

    def pay(text: str) -> str:
        ran.append(text)
        if stop == "kill":
            run.pipeline.kill(run.id)
        return text

    budget = wakelog.Budget(tool_calls=1 if stop == "budget" else 9)
    with pytest.raises(wakelog.Stop), wakelog.run(budget=budget) as run:
        drive(framework, [pay], [[("pay", "a")], [("pay", "b")], [("pay", "c")]])
    assert ran == ["a"]
    assert len(payloads_of(run, "agent_decision_provider_returned")) <= 2


@every
def test_a_cancellation_closes_the_whole_tree(framework, recorded):
    async def main(driver):
        entered = asyncio.Event()

        async def waits(text: str) -> str:
            entered.set()
            await asyncio.Future()

        async with wakelog.run():
            task = asyncio.create_task(driver.run([waits], [[("waits", "a")]]))
            await entered.wait()
            task.cancel()
            await asyncio.wait([task])

    with framework() as driver:
        asyncio.run(main(driver))
    outcomes = [
        call.outcome for call in recorded.calls() if not call.target_ref.startswith("model:")
    ]
    assert outcomes == ["cancelled"] * (1 + framework.has_agents)


@every
def test_no_prompt_argument_result_or_exception_is_stored(framework):
    drive(framework, [echo, fails], [[("echo", CANARY), ("fails", CANARY)]], prompt=CANARY)
    assert "tool:fails" in stored_text()
    assert CANARY not in stored_text()


@pytest.mark.parametrize("framework", [*frameworks.WITH_AGENTS, frameworks.McpServer])
def test_a_decorated_tool_is_recorded_once_and_keeps_its_guard(framework, recorded):
    guarded = wakelog.tool(echo, name="mine", idempotency_key=lambda text: text)
    drive(framework, [guarded], [[("echo", "a")], [("echo", "a")]])
    assert [(c.target_ref, c.outcome) for c in tool_calls(recorded)] == [
        ("tool:mine", "returned"),
        ("tool:mine", "failed"),
    ]


@with_agents
@pytest.mark.slow
def test_a_pause_goes_on_in_a_new_process_as_a_segment_of_the_same_run(framework, recorded):
    tool = """
        def pay(text: str) -> str:
            return text
    """
    for step, state, calls in (("pause", "paused", 0), ("approve", "succeeded", 1)):
        in_another_process(framework, f"{tool}\n        asyncio.run(driver.{step}(pay))")
        with wakelog.open_journal() as journal:
            (run,) = journal.runs()
        assert (run.state, run.segment_count, len(tool_calls(recorded))) == (
            state,
            1 + calls,
            calls,
        )
    assert [call.outcome for call in recorded.calls("clerk")] == ["paused", "returned"]
    assert (
        sum(e["payload"].get("usage", {}).get("input_tokens", 0) for e in recorded.events()) == 20
    )
    cli("audit", "--trace", "last")


@with_agents
def test_a_pause_that_goes_on_inside_one_run_does_not_pause_it(framework):
    with framework() as driver, wakelog.run() as run:
        asyncio.run(driver.pause(echo))
        asyncio.run(driver.approve(echo))
    assert run.ending["status"] == "success"


@with_agents
def test_an_agent_inside_a_tool_nests(framework):
    async def delegate(text: str) -> str:
        await driver.run([echo], [[("echo", text)]], name="helper")
        return "ok"

    with framework() as driver, wakelog.run("job") as run:
        asyncio.run(driver.run([delegate], [[("delegate", "a")]]))
    pairs = [("job", "clerk"), ("clerk", "delegate"), ("delegate", "helper"), ("helper", "echo")]
    assert set(pairs) < {call[:2] for call in calls_of(run)}


@every
@pytest.mark.slow
def test_nothing_of_a_run_is_kept_in_memory(framework, caplog):
    caplog.set_level("CRITICAL", "mcp")  # The log would keep each traceback.

    def calls_alive():
        with framework() as driver:
            for _ in range(10):
                asyncio.run(driver.run([echo, fails], [[("echo", "a"), ("fails", "b")]]))
        gc.collect()
        return sum(issubclass(type(each), Call) for each in gc.get_objects())

    assert calls_alive() >= calls_alive() - 5


def test_openai_hand_offs_and_local_tools():
    from agents import Agent, Runner, ShellTool
    from agents.testing import ScriptedModel, assistant_message, function_call
    from openai.types.responses import ResponseFunctionShellToolCall as Shell

    command = Shell(
        type="shell_call", id="s", call_id="s", status="completed", action={"commands": ["ls"]}
    )
    model = ScriptedModel([[command], [assistant_message("done")]])
    second = Agent(name="second", model=model, tools=[ShellTool(executor=lambda _: "listed")])
    model = ScriptedModel([[function_call("transfer_to_second", {}, call_id="h")]])
    with frameworks.OpenAiAgents(), wakelog.run("job") as run:
        asyncio.run(Runner.run(Agent(name="first", model=model, handoffs=[second]), "go"))
    calls = [call for call in calls_of(run) if call[1] != "ScriptedModel"]
    assert calls == [
        ("job", "first", "returned"),
        ("job", "second", "returned"),
        ("second", "shell", "returned"),
    ]


def test_pydantic_ais_own_spans_add_no_second_record(recorded):
    from pydantic_ai import InstrumentationSettings

    from wakelog_plugins.otel.processor import JournalProcessor

    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(JournalProcessor())
    with frameworks.PydanticAi() as driver:
        agent = driver.agent([echo], [[("echo", "a")]])
        agent.instrument = InstrumentationSettings(tracer_provider=provider)
        asyncio.run(agent.run("go"))
    provider.shutdown()
    kinds = Counter(call.target_ref.partition(":")[0] for call in recorded.calls())
    assert kinds == {"agent": 1, "model": 2, "tool": 1}


@pytest.mark.parametrize("name", ["openai_agents", "pydantic_ai", "langgraph", "mcp"])
@pytest.mark.slow
def test_the_example_runs(name, recorded):
    cli("run", REPOSITORY / f"contrib/examples/with_{name}.py")
    recorded.assert_called("refund", times=1)


@every
def test_an_adapter_that_names_another_journal_than_the_run_around_it_runs_nothing(framework):
    ran = []

    def pay(text: str) -> str:
        return ran.append(text)

    with wakelog.run(), suppress(wakelog.SettingsError):
        drive(framework, [pay], [[("pay", "a")]], {"store": "other.sqlite"})
    assert not ran


@with_agents
def test_arguments_that_the_framework_refuses_leave_no_effect_in_doubt(framework, recorded):
    def pay(text: int) -> str:
        return "paid"

    guard = {"pay": {"idempotency_key": lambda **_: "one order"}}
    drive(framework, [pay], [[("pay", "five")], [("pay", "5")]], {"tools": guard})
    recorded.assert_ran("pay", times=1)
    assert tool_calls(recorded)[-1].outcome == "returned"


def test_a_langgraph_stream_that_is_left_at_its_interrupt_is_paused(recorded):
    from langgraph.checkpoint.memory import InMemorySaver

    with frameworks.LangGraph() as driver:
        agent = driver.agent([echo], [[("echo", "x")]], checkpointer=InMemorySaver())
        for chunk in agent.stream({"messages": ["go"]}, {"configurable": {"thread_id": 7}}):
            if "__interrupt__" in chunk:
                break
    assert recorded.events()[-1]["payload"]["reason"] == "human_approval_pending"
