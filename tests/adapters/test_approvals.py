"""Pauses and approvals, in each framework that has them."""

import asyncio
from contextlib import nullcontext, suppress

import pytest

import frameworks
import wakelog
from support import cli, cli_error
from wakelog.plugin import Gates, Invocation

with_agents = pytest.mark.parametrize("framework", frameworks.WITH_AGENTS)


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    def pay(text: str) -> str:
        paid.append(text)
        return "paid"

    return pay


def about_tools(recorded):
    payloads = ((event["kind"], event["payload"]) for event in recorded.events())
    return [
        (kind.removeprefix("human_approval_"), each["tool_ref"], each.get("decision"))
        for kind, each in payloads
        if kind.startswith("human_approval_") and "tool_ref" in each
    ]


@with_agents
@pytest.mark.parametrize("approved", [True, False])
def test_a_decision_is_recorded_with_the_tools_name(framework, approved, pay, paid, recorded):
    with framework(tools={"pay": {"idempotency_key": lambda text: text}}) as driver:
        asyncio.run(driver.pause(pay))
        asyncio.run(driver.approve(pay, approved))
    verdict = "approved" if approved else "rejected"
    assert about_tools(recorded) == [
        ("requested", "tool:pay", None),
        ("decided", "tool:pay", verdict),
        *([] if approved else [("rejected", "tool:pay", verdict)]),
    ]
    assert (
        len(
            {
                e["payload"]["approval_ref"]
                for e in recorded.events()
                if "tool_ref" in e["payload"] and "approval" in e["kind"]
            }
        )
        == 1
    )
    assert (len(paid), frameworks.states()) == (approved, ["succeeded"])
    assert "tool:pay" in cli("inspect", "last").stdout
    cli("audit", "--trace", "last")


@with_agents
@pytest.mark.parametrize(
    ("verb", "state", "stop"),
    [("reject", "stopped", wakelog.Rejected), ("kill", "cancelled", wakelog.Cancelled)],
)
def test_an_abandoned_pause_is_closed_for_good(framework, verb, state, stop, pay, paid, pipeline):
    with framework(tenant="acme") as driver:
        asyncio.run(driver.pause(pay))
        getattr(pipeline, verb)("last")
        assert frameworks.states() == [state]
        for _ in range(2):
            with pytest.raises(stop):
                asyncio.run(driver.approve(pay))
    assert (paid, frameworks.states()) == ([], [state])


@pytest.mark.parametrize("verb", ["reject", "kill"])
def test_the_commands_close_a_pause_whose_tenant_is_hidden(verb, pay, recorded):
    with frameworks.PydanticAi(tenant="anne.martin@example.org") as driver:
        asyncio.run(driver.pause(pay))
    assert "in its framework" in cli_error("approve", "last")
    assert "has ended" in cli(verb, "last").stderr
    assert about_tools(recorded)[-1][1:] == (
        "tool:pay",
        {"kill": "cancelled"}.get(verb, "rejected"),
    )
    cli("audit", "--trace", "last")


@with_agents
def test_a_continuation_that_fails_keeps_its_run_for_the_next(framework):
    def pay(text: str) -> str:
        return text

    with framework(budget=wakelog.Budget(model_calls=1)) as driver:
        asyncio.run(driver.pause(pay))
        for _ in range(2):
            with suppress(wakelog.BudgetExceeded):
                asyncio.run(driver.approve(pay))
    assert frameworks.states() == ["failed"]


@with_agents
def test_a_body_that_did_nothing_frees_its_key(framework, paid):
    answers = iter(["no", "yes"])

    def pay(text: str) -> str:
        if next(answers) == "no":
            raise wakelog.NotApplied("a person said no")
        paid.append(text)
        return "paid"

    with framework(tools={"pay": {"idempotency_key": lambda text: text}}) as driver:
        asyncio.run(driver.run([pay], [[("pay", "a")], [("pay", "a")]]))
    assert paid == ["a"]


def waiting():
    with wakelog.open_journal() as journal:
        return {each["run_id"] for each in journal.approvals()}


@pytest.mark.parametrize(
    ("framework", "tenant"),
    list(zip(frameworks.WITH_AGENTS, [None, "acme", "anne.martin@example.org"], strict=True)),
)
def test_a_pause_that_goes_on_in_another_request_waits_no_more(framework, tenant, pay, paid):
    with framework() as driver:
        with wakelog.run("ask", tenant=tenant) as first:
            asyncio.run(driver.pause(pay))
        assert waiting() == {first.id}
        with wakelog.run("answer", tenant=tenant) as second:
            asyncio.run(driver.approve(pay))
    assert (len(paid), waiting(), frameworks.states()) == (1, set(), ["succeeded", "succeeded"])
    assert f"run:{second.id}" in cli("export", first.id).stdout
    cli("audit", "--trace", first.id)


@with_agents
def test_a_request_without_a_tenant_goes_on_under_that_of_the_pause(framework, pay, paid):
    keyed = {"idempotency_key": lambda text: text}
    with framework(tools={"pay": keyed}) as driver:
        with wakelog.run(tenant="acme"):
            asyncio.run(driver.pause(pay))
        with wakelog.run("back office"):
            asyncio.run(driver.approve(pay))
    with wakelog.run(tenant="acme"), pytest.raises(wakelog.AlreadyApplied):
        wakelog.tool(pay, name="pay", **keyed)(*paid)


def test_another_tenant_closes_nothing(pay, paid):
    with frameworks.PydanticAi() as driver:
        with wakelog.run(tenant="anne.martin@example.org") as first:
            asyncio.run(driver.pause(pay))
        with wakelog.run(tenant="rival"):
            asyncio.run(driver.approve(pay))
    assert waiting() == {first.id}


@pytest.fixture
def converse():
    gates = Gates(None, {}, {})

    def converse(*, pauses=None, fails=False, **earlier):
        with Invocation(gates, "clerk", **earlier) as invocation:
            if fails:
                raise KeyError
            if pauses:
                invocation.pause(pauses)

    return converse


def test_only_the_latest_run_of_a_conversation_waits(converse):
    for earlier in ({}, {"continues": "a"}, {"replaces": "a"}):
        with wakelog.run() as run:
            converse(pauses="a", **earlier)
        assert waiting() == {run.id}
    with pytest.raises(KeyError), wakelog.run():
        converse(continues="a", fails=True)
    assert waiting() == {run.id}
    converse(replaces="a")
    assert frameworks.states() == ["succeeded", "cancelled", "cancelled", "failed", "succeeded"]


def test_a_run_stays_paused_while_it_waits_for_anything_else(converse):
    with wakelog.run():
        converse(pauses="a")
        converse(pauses="b")
    for key, wait in (("c", wakelog.approval), ("d", wakelog.ask)):
        with pytest.raises(wakelog.Paused), wakelog.run():
            converse(pauses=key)
            wait("more")
    for key, state in zip("acdb", ["paused"] * 3 + ["succeeded"], strict=True):
        with wakelog.run():
            converse(continues=key)
        assert frameworks.states()[:3] == [state, "paused", "paused"]


@with_agents
def test_a_continuation_in_a_later_request_has_only_what_its_pause_has_left(framework, pay):
    with framework() as driver:
        with wakelog.run(tenant="acme", budget=wakelog.Budget(model_calls=1)):
            asyncio.run(driver.pause(pay))
        with (
            pytest.raises(wakelog.BudgetExceeded),
            wakelog.run(tenant="acme", budget=wakelog.Budget(model_calls=9)),
        ):
            asyncio.run(driver.approve(pay))
    cli("audit", "--trace", "last")


def test_a_conversations_budget_lasts_through_pauses_and_failed_requests():
    gates, calls = Gates(None, {}, {}), []
    act = wakelog.tool(lambda: calls.append(1), name="act")

    def request(budget=None, *, fails=False, **earlier):
        with wakelog.run(budget=budget), Invocation(gates, "clerk", **earlier) as invocation:
            act()
            if fails:
                raise KeyError
            invocation.pause("a")

    request(wakelog.Budget(tool_calls=4))
    request(continues="a")
    for _ in range(2):
        with pytest.raises(KeyError):
            request(continues="a", fails=True)
    with pytest.raises(wakelog.BudgetExceeded):
        request(continues="a")
    with pytest.raises(wakelog.BudgetExceeded), Invocation(gates, "clerk", continues="a"):
        act()
    assert len(calls) == 4
    request(replaces="a")
    request(continues="a")


def test_two_tenants_conversations_of_one_name_do_not_meet(converse, pipeline):
    paused = {}
    for tenant in ("acme", "globex", "initech"):
        with wakelog.run(tenant=tenant) as paused[tenant]:
            converse(pauses="1", replaces="1")
    assert waiting() == {run.id for run in paused.values()}
    with pytest.raises(wakelog.NotResumable, match="several tenants"):
        converse(continues="1")
    with wakelog.run(tenant="acme"):
        converse(continues="1")
    pipeline.reject(paused["initech"].id)
    assert waiting() == {paused["globex"].id}
    with Invocation(Gates(None, {}, {"tenant": "globex"}), "clerk", continues="1"):
        assert wakelog.handoff()["run_id"] == paused["globex"].id


@pytest.mark.parametrize("tenant", ["acme", "anne.martin@example.org"])
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_continuation_inherits_the_keys_of_its_pause(converse, tenant, is_nested):
    pay = wakelog.tool(lambda: "paid", name="pay", idempotency_key=lambda: 1)
    with wakelog.run(tenant=None if is_nested else tenant), wakelog.run(tenant=tenant):
        pay()
        converse(pauses="a")
    with pytest.raises(wakelog.AlreadyApplied), Invocation(Gates(None, {}, {}), "clerk", "a"):
        pay()


def test_a_resume_raises_a_budget_that_another_request_has_used_up(converse):
    calls = []
    act = wakelog.tool(lambda: calls.append(1), name="act")
    with wakelog.run(budget=wakelog.Budget(tool_calls=1)) as first:
        converse(pauses="a")
    for terms in ({}, {"resume": first.id, "budget": wakelog.Budget(tool_calls=3)}):
        clerk = Invocation(Gates(None, {}, {}), "clerk", "a")
        with pytest.raises(wakelog.BudgetExceeded), wakelog.run(**terms), clerk:
            list(iter(act, "never"))
    assert len(calls) == 3


def test_a_refusal_names_the_run_whose_resume_raises_the_budget_after_a_second_pause(converse):
    calls = []
    act = wakelog.tool(lambda: calls.append(1), name="act")

    def go_on(**terms):
        clerk = Invocation(Gates(None, {}, {}), "clerk", "a")
        with pytest.raises(wakelog.BudgetExceeded) as refusal, wakelog.run(**terms), clerk:
            list(iter(act, "never"))
        return str(refusal.value)

    with wakelog.run(budget=wakelog.Budget(tool_calls=1)):
        converse(pauses="a")
    with wakelog.run() as second:
        converse(continues="a", pauses="a")
    assert f'resume="{second.id}"' in go_on(budget=wakelog.Budget(tool_calls=9))
    assert len(calls) == 1
    go_on(resume=second.id, budget=wakelog.Budget(tool_calls=3))
    assert len(calls) == 3


@pytest.mark.parametrize("is_explicit", [False, True])
def test_a_resume_of_the_second_request_keeps_the_budget_of_the_first(converse, is_explicit):
    calls = []
    act = wakelog.tool(lambda: calls.append(1), name="act")
    with wakelog.run(budget=wakelog.Budget(tool_calls=2)):
        act()
        converse(pauses="a")
    with wakelog.run() as second:
        converse(continues="a", pauses="a")
    around = wakelog.run(resume=second.id) if is_explicit else nullcontext()
    clerk = Invocation(Gates(None, {}, {}), "clerk", "a")
    with pytest.raises(wakelog.BudgetExceeded), around, clerk:
        act(), act()
    assert len(calls) == 2
