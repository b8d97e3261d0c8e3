import asyncio
import json
from contextlib import suppress

import pytest

import wakelog
from support import CANARY, EXAMPLE, cli, cli_error, conforms, payloads_of, program, stored_text


def evidence(trace="last"):
    conforms(
        document := json.loads(cli("export", trace, "--format", "evidence").stdout),
        "wakelog-evidence-v1",
    )
    return document["events"]


def first(records, phase):
    return next(record for record in records if record["event"] == phase)


def test_the_example_tells_the_story_of_the_time_out():
    flags = ("--project", ".", "--trace-pure-functions", "calls")
    assert "Payments at the bank: 1." in cli("run", *flags, EXAMPLE).stdout
    records = evidence()
    assert len({record["event"] for record in records}) == 8
    assert [r["sequence"] for r in records] == sorted(r["sequence"] for r in records)
    lost, found = (r for r in records if r["event"] == "tool_call" and r["idempotency_key"])
    assert (
        lost.items()
        >= {
            "checkpoint": "payment.release",
            "tool": "bank.payment.release@2",
            "idempotency_key": found["idempotency_key"],
            "expected_postcondition": "payment.status == RELEASED",
            "result": "TimeoutError",
            "next_transition": "VERIFY_BEFORE_RETRY",
        }.items()
    )
    assert (lost["bound_state"]["beneficiary_version"], found["result"]) == (
        "ben_17:v4",
        "READ_BACK",
    )
    assert (records[-1]["scorer_decision"], records[-1]["unresolved_exceptions"]) == ("pass", [])
    iban = cli("pseudonym", "last", input="DE89370400440532013000\r\n").stdout.strip()
    assert "white space" in cli("pseudonym", "last", input="DE89 \n").stderr
    assert iban == lost["bound_state"]["iban"] == lost["arguments"][1]["pseudonym"]
    cli("audit", "--trace", "last")
    run_id = lost["run_id"]
    cli("trace", "archive", "--apply", "--destination", "old.sqlite")
    assert (
        cli("pseudonym", run_id, "--json", input="124950").stdout.strip()
        == lost["bound_state"]["cents"]
    )


def test_no_business_value_is_stored():
    @wakelog.tool
    def pay(to):
        wakelog.observe(status=202, receipt=CANARY, changed={"payment": "v3"})
        return CANARY

    with wakelog.run(job=wakelog.Job("J", goal=CANARY)):
        wakelog.checkpoint("c", selected={"to": CANARY}, excluded="notes")
        wakelog.decide("pay", reason=CANARY)
        pay(CANARY)
        wakelog.postcondition("p", {"paid": CANARY}, read_back=CANARY, committed={"to": CANARY})
        wakelog.recover(KeyError(CANARY), "escalate", escalation=CANARY)
        wakelog.conclude(identifiers={"payment": CANARY}, state=CANARY)
    assert CANARY not in stored_text()
    records, pseudonym = evidence(), cli("pseudonym", "last", input=CANARY).stdout.strip()
    result = first(records, "observed_result")
    assert (result["status"], result["receipt"], result["changed"]) == (
        202,
        pseudonym,
        {"payment": "v3"},
    )
    assert first(records, "checkpoint_bind")["excluded"] == ["notes"]
    assert all(pseudonym in str(record) for record in records)


def test_parallel_calls_keep_their_own_parent_checkpoint():
    pay = wakelog.tool(asyncio.sleep, name="pay")

    async def branch(name):
        wakelog.checkpoint(name)
        await asyncio.sleep(0)
        await pay(0)

    async def main():
        wakelog.checkpoint("outer")
        await asyncio.gather(branch("a"), branch("b"), pay(0))
        await pay(0)

    with wakelog.run():
        asyncio.run(main())
    records = evidence()
    assert [r["checkpoint"] for r in records if r["event"] == "tool_call"] == [
        "outer",
        "a",
        "b",
        "outer",
    ]
    binds = [r["parent_checkpoint_id"] for r in records if r["event"] == "checkpoint_bind"]
    assert binds == [None, "0.1", "0.1"]


def test_the_terminal_evidence_lists_what_is_unresolved():
    pay = wakelog.tool(lambda: 1 / 0, name="pay", idempotency_key=lambda: 1)
    with wakelog.run():
        with suppress(ZeroDivisionError):
            pay()
        wakelog.recover("time-out", "escalate")
        assert not wakelog.postcondition("paid", {"logged": True, "once": False})
        wakelog.conclude()
    terminal = evidence()[-1]
    assert terminal["satisfied_checks"] == ["paid.logged"]
    codes = [each["code"] for each in terminal["unresolved_exceptions"]]
    assert codes == ["ZeroDivisionError", "PostconditionFailed"]


def test_a_scorer_is_replayed_offline_on_what_it_saw():
    scorers = """
        def count(evidence): return {"records": len(evidence)}
        def other(evidence): return 0
        def broken(evidence): raise KeyError("x")
        if __name__ == "__main__":
            wakelog.decide("go")
            wakelog.conclude(scorer=count)
            wakelog.decide("more")
    """
    cli("run", "--trace-out", "trace.json", program(scorers, "scorers.py"))
    assert "agrees" in cli("replay", "trace.json", "--scorer", "scorers:count").stdout
    assert "differs" in cli("replay", "trace.json", "--scorer", "scorers:other", status=1).stdout
    assert "KeyError" in cli_error("replay", "trace.json", "--scorer", "scorers:broken")
    assert "cannot load" in cli_error("replay", "trace.json", "--scorer", "scorers:no", status=2)


@pytest.mark.parametrize("field", ["constraints", "refuse_if", "escalate_if"])
def test_the_text_of_a_rule_is_hidden_and_its_handle_stays(pipeline, field):
    texts = ["Acme pays no more than 5,000", "amount<5000", "上限五千円"]
    with pipeline.run() as run:
        wakelog.decide("pay", **{field: ["pay_policy:v12", *texts, texts[0]]})
    (decision,) = payloads_of(run, "agent_decision_recorded")
    handle, *hidden = decision["evidence"][field]
    assert handle == "pay_policy:v12" and all(each.startswith("ps_") for each in hidden)
    assert len(set(hidden)) == 3 and hidden[0] == hidden[-1]
