import asyncio
import time
from contextlib import suppress

import pytest
import trio

import wakelog
from support import calls_of, cli, events_of, payloads_of
from wakelog.format.kinds import KINDS

look = wakelog.tool(lambda what: what, name="look", read_only=True)


def ids_of(run):
    return {
        (call["parent_branch_id"], call["branch_id"].removeprefix(f"{run.id}/"))
        for call in payloads_of(run, "call_started")
    }


def test_parallel_ids_nest_and_are_the_same_after_a_resume():
    def job():
        inner = lambda: wakelog.parallel(lambda: look(2), lambda: look(3))  # noqa: E731
        return wakelog.parallel(lambda: look(1), inner)

    with suppress(KeyError), wakelog.run() as run:
        assert job() == [1, [2, 3]]
        raise KeyError
    outer = f"{run.id}/parallel-1/1"
    expected = {
        (None, "parallel-1/0"),
        (outer, "parallel-1/1/group-1/0"),
        (outer, "parallel-1/1/group-1/1"),
    }
    assert ids_of(run) == expected
    with wakelog.run(resume=run.id):
        job()
    assert ids_of(run) == expected
    assert (
        len(events_of(run, "parallel_group_resumed"))
        == len(events_of(run, "parallel_join_completed"))
        == 2
    )
    assert {outcome for *_, outcome in calls_of(run)} == {"returned"}
    assert all(
        line.count(b'"group_id"') <= 1
        for chunk in run.pipeline.journal.trace(run.id).segments[1].chunks()
        for line in chunk.splitlines()
    )
    cli("audit", "--trace", run.id)


def test_a_join_waits_for_every_branch_and_keeps_messages_in_order():
    async def branch(text, delay):
        await asyncio.sleep(delay)
        wakelog.show(text)
        if not delay:
            raise KeyError

    async def main():
        assert await wakelog.parallel() == wakelog.parallel() == []
        await wakelog.parallel(branch("slow", 0.05), branch("quick", 0))

    with pytest.raises(KeyError), wakelog.run() as run:
        asyncio.run(main())
    assert [message["text"] for message in run.messages] == ["slow", "quick"]
    assert [outcome for *_, outcome in calls_of(run)] == ["returned", "failed"]
    assert payloads_of(run, "parallel_join_failed")[0]["branch_id"].endswith("parallel-1/1")


def test_a_group_on_trio_waits_for_every_branch_and_can_be_cancelled():
    async def branch(value, turns):
        for _ in range(turns):
            await trio.lowlevel.checkpoint()
        return 6 // value

    async def cancelling(scope):
        scope.cancel()
        await trio.sleep_forever()

    async def main():
        assert await wakelog.parallel(branch(1, 9), branch(2, 0)) == [6, 3]
        with pytest.raises(ZeroDivisionError):
            await wakelog.parallel(branch(1, 9), branch(0, 0))
        with trio.CancelScope() as scope:
            await wakelog.parallel(cancelling(scope), trio.sleep_forever())
        assert scope.cancelled_caught

    with wakelog.run() as run:
        trio.run(main)
    assert [outcome for *_, outcome in calls_of(run)][:4].count("returned") == 3


def test_a_repeated_call_is_marked_within_its_agent_invocation_and_still_runs():
    agent = wakelog.agent(lambda: [look(what) for what in ("a", "b", "a", "a", time, time)])
    with wakelog.run() as run:
        assert agent() == agent()
    calls = [each for each in payloads_of(run, "call_started") if each["target_ref"] == "tool:look"]
    marks = [(c.get("repeated_from_step"), c.get("identical_invocation_number")) for c in calls]
    assert marks == [(None, None), (None, None), (0, 2), (0, 3), (None, None), (None, None)] * 2


def test_every_kind_but_the_runs_own_can_be_emitted_whatever_the_filter():
    kinds = sorted(KINDS - {"run_started", "run_completed", "admission_refused"})
    refs = dict.fromkeys(["secret_handle", "memory_ref", "skill_pack_ref", "resource_ref"], "r:1")
    refs |= {"trigger_ref": "t", "selected_ref": "s", "runtime_error_code": "X"}
    with wakelog.run(pure_function_detail="calls") as run:
        for kind in kinds:
            wakelog.emit(kind, failure_family="business", **refs)
    assert [event["kind"] for event in events_of(run)[1:-1]] == kinds
    assert payloads_of(run, "secret_handle_authorized")[0]["secret_handle"] == "r:1"
    for command in (
        ["inspect"],
        *(["export", "--format", f] for f in ("timeline", "summary", "evidence")),
    ):
        cli(*command, run.id)


@pytest.mark.parametrize(
    ("kind", "payload"),
    [
        ("kill_switch_disabled", {}),
        ("run_completed", {}),
        ("secret_handle_authorized", {}),
        ("secret_handle_authorized", {"secret_handle": "h", "secret_value": "v"}),
        ("user_interaction_answered", {"answer": "v"}),
        ("failure_detected", {"runtime_error_code": "X", "failure_family": "other"}),
        ("scope_entered", {"trace_context": {}}),
    ],
)
def test_a_wrong_event_is_refused(kind, payload):
    with pytest.raises(wakelog.InvalidEvent):
        wakelog.emit(kind, **payload)


def test_unchanged_skill_packs_are_traced_once_for_each_invocation_and_no_reason_is_invented():
    @wakelog.agent
    def agent():
        for version in (1, 1, 2):
            wakelog.emit("skill_pack_activated", skill_pack_ref="pack:a", version=version)

    with wakelog.run() as run:
        agent(), agent()
        wakelog.emit("agent_decision_recorded", reason="private thoughts")
        wakelog.decide("go")
    assert [each["version"] for each in payloads_of(run, "skill_pack_activated")] == [1, 2, 1, 2]
    given, absent = payloads_of(run, "agent_decision_recorded")
    assert (given["reason_present"], "reason" in given, "reason" in str(absent)) == (
        True,
        False,
        False,
    )


@pytest.mark.parametrize(
    ("branch", "width", "reason"), [(int, 0, "max_concurrency_invalid"), (7, 1, "branches_invalid")]
)
def test_a_group_that_cannot_start_is_recorded_as_refused(pipeline, branch, width, reason):
    with pipeline.run() as run, pytest.raises(wakelog.SettingsError):
        wakelog.parallel(branch, max_concurrency=width)
    assert [each["reason"] for each in payloads_of(run, "parallel_group_refused")] == [reason]
