import asyncio
import json
import signal
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import wakelog
from support import (
    CANARY,
    cli,
    cli_error,
    conforms,
    in_bare_thread,
    payloads_of,
    python,
    stored_text,
)
from wakelog.journal import effects
from wakelog.plugin import decompressed


class Declined(Exception):
    pass


class Bank:
    """`script` says what each request does: whether it is applied, and what is then raised."""

    def __init__(self, *script, **options):
        self.script, self.paid, self.requests = list(script), [], 0
        defaults = {"verify": self.find, "settle": 0, "not_applied": Declined, "name": "pay"}
        self.pay = wakelog.tool(
            self.request, idempotency_key=lambda ref, **_: ref, **defaults | options
        )

    def request(self, ref, cents=1):
        self.requests += 1
        applies, error = self.script.pop(0) if self.script else (True, None)
        self.paid += [ref] * applies
        if error:
            raise error
        return "paid"

    def find(self, ref, cents):
        return "found" if ref in self.paid else None

    def outcomes(self, count, ref="p1"):
        """What each of some calls gives, each in a run of its own."""
        return [outcome(self.pay, ref, 5) for _ in range(count)]


def outcome(function, *args):
    try:
        return function(*args)
    except BaseException as error:
        return getattr(error, "code", type(error).__name__)


def broken(ref, cents):
    raise ConnectionError


LOST, UNSENT = (True, TimeoutError), (False, TimeoutError)


@pytest.mark.parametrize(
    ("script", "options", "expected", "requests"),
    [
        ([], {}, ["paid", "found", "found"], 1),
        ([], {"verify": None}, ["paid", "AlreadyApplied"], 1),
        ([], {"verify": broken}, ["paid", "AlreadyApplied"], 1),
        ([(False, None)], {}, ["paid", "AlreadyApplied"], 1),
        ([LOST], {"settle": 60}, ["TimeoutError", "found", "found"], 1),
        ([UNSENT], {}, ["TimeoutError", "paid", "found"], 2),
        ([UNSENT], {"settle": 60}, ["TimeoutError", "UnverifiedRetry", "UnverifiedRetry"], 1),
        ([UNSENT], {"verify": None}, ["TimeoutError", "UnverifiedRetry", "UnverifiedRetry"], 1),
        ([UNSENT], {"verify": broken}, ["TimeoutError", "UnverifiedRetry"], 1),
        ([(True, KeyboardInterrupt)], {}, ["KeyboardInterrupt", "found"], 1),
        ([(False, Declined)], {"verify": None, "settle": 60}, ["Declined", "paid"], 2),
        ([UNSENT, LOST], {}, ["TimeoutError", "TimeoutError", "found"], 2),
    ],
)
def test_what_a_retry_does(script, options, expected, requests):
    bank = Bank(*script, **options)
    assert (bank.outcomes(len(expected)), bank.requests) == (expected, requests)


def test_absence_counts_only_if_the_look_up_began_after_the_settle_time():
    bank = Bank(UNSENT, settle=0.5, verify=lambda ref: time.sleep(0.6))
    assert outcome(bank.pay, "p1") == "TimeoutError"
    with pytest.raises(wakelog.UnverifiedRetry) as caught:
        bank.pay("p1")
    assert 0 < caught.value.retry_after <= 0.5
    assert bank.pay("p1") == "paid"


def test_the_claim_is_in_the_calls_own_synced_commit(store):
    def body():
        sync, (batch,) = store.commits[-1]
        (effect,) = dict(effects.listed(store)).values()
        return (
            sync,
            b"call_started" in decompressed(batch.row.body),
            effect.state,
            len(store.commits),
        )

    with wakelog.run(store=store):
        assert wakelog.tool(body, name="t", idempotency_key=lambda: 1)() == (
            True,
            True,
            "in_flight",
            2,
        )


def test_the_scope_is_name_tenant_and_key_but_not_the_version():
    def pay(ref, tenant="a", **options):
        with wakelog.run(tenant=tenant), wakelog.run("nested"):
            return outcome(Bank(verify=None, **options).pay, ref)

    key = uuid.uuid4()
    firsts = [pay(17), pay(17, "b"), pay(17, name="refund"), pay(key), pay(b"k")]
    again = [pay("17"), pay(17, "b"), pay(17, version=2), pay(str(key)), pay(b"k")]
    assert (set(firsts), set(again)) == ({"paid"}, {"AlreadyApplied"})


@pytest.mark.parametrize("key", [None, "", object(), (1, threading.Lock())])
def test_a_key_that_identifies_nothing_is_refused(key):
    assert outcome((bank := Bank()).pay, key) == "KeyInvalid"
    assert bank.requests == 0


def test_the_guard_refuses_where_it_would_be_blind(monkeypatch):
    bank = Bank()
    with wakelog.run(tenant="a"):
        assert in_bare_thread(outcome, bank.pay, "p1") == "TenantUnknown"
        assert in_bare_thread(wakelog.carry(bank.pay), "p1") == "paid"
    with wakelog.run("worker"):
        assert outcome(bank.pay, "p1") == "TenantUnknown"
    monkeypatch.setenv("WAKELOG_DISABLED", "1")
    assert outcome(bank.pay, "p2") == "GuardDisabled"


@pytest.mark.parametrize(
    "key",
    [
        lambda ref, **_: ref,
        lambda ref: ref,
        lambda *args, **_: args[2],
        lambda a, b, c: c,
        lambda self, ref: self and ref,
    ],
)
def test_the_key_function_gets_the_arguments_however_it_names_them(key):
    class Client:
        @wakelog.tool(name="pay", idempotency_key=key)
        def pay(self, cents, ref):
            return "paid"

    calls = [(1, "p1"), (1, "p2"), (2, "p1")]
    assert [outcome(Client().pay, *each) for each in calls] == ["paid", "paid", "KeyReused"]


def test_a_key_in_flight_is_refused_and_a_cancelled_one_is_in_doubt():
    async def main():
        entered = asyncio.Event()

        async def find(ref):
            return "found"

        @wakelog.tool(name="pay", idempotency_key=lambda ref: ref, verify=find, verify_first=False)
        async def pay(ref):
            entered.set()
            await asyncio.Future()

        async with wakelog.run() as run:
            first = asyncio.create_task(pay("p1"))
            await entered.wait()
            with pytest.raises(wakelog.UnverifiedRetry, match="in flight"):
                await pay("p1")
            assert not list(effects.in_doubt(run.pipeline.store))
            first.cancel()
            await asyncio.wait([first])
            assert len(list(effects.in_doubt(run.pipeline.store))) == 1
            assert await pay("p1") == "found"
        return run

    run = asyncio.run(main())
    states = [each["effect_state"] for each in payloads_of(run, "failure_detected")]
    assert states == ["not_dispatched", "unknown"]
    cli("audit", "--trace", run.id)


@pytest.mark.filterwarnings("ignore:coroutine .sleep. was never awaited")
def test_a_hidden_async_verify_is_a_failed_one_and_not_a_result():
    bank = Bank(UNSENT, verify=lambda ref: asyncio.sleep(0))
    assert bank.outcomes(2) == ["TimeoutError", "UnverifiedRetry"]


def test_a_call_that_never_ran_gives_its_claim_back():
    bank = Bank(verify=None)
    with suppress(wakelog.BudgetExceeded), wakelog.run(budget=wakelog.Budget(tool_calls=0)):
        bank.pay("p1")
    assert bank.outcomes(1) == ["paid"]


def test_a_tool_that_outlives_its_run_and_its_pipeline_keeps_its_claim():
    entered, leave = threading.Event(), threading.Event()

    @wakelog.tool(name="pay", idempotency_key=lambda: 1, verify=lambda: None, settle=0)
    def pay():
        entered.set()
        leave.wait()

    with ThreadPoolExecutor() as pool:
        with wakelog.Pipeline() as pipeline, pipeline.run():
            pool.submit(wakelog.carry(pay))
            entered.wait()
        second = outcome(pay)
        leave.set()
    assert (second, outcome(pay)) == ("EffectInFlight", "AlreadyApplied")


DIES = """
    @wakelog.tool(name="pay", idempotency_key=lambda ref: ref)
    def pay(ref, cents):
        os.kill(os.getpid(), 9)
    pay(sys.argv[1], 5)
"""


def test_after_a_death_the_settle_time_runs_from_when_it_was_found():
    python(DIES, "p1", status=-signal.SIGKILL)
    time.sleep(0.4)
    bank = Bank(settle=0.3)
    assert bank.outcomes(1) == ["UnverifiedRetry"]
    time.sleep(0.3)
    assert bank.outcomes(1) == ["paid"]


@pytest.mark.parametrize(
    ("flag", "then"), [("--applied", "AlreadyApplied"), ("--not-applied", "paid")]
)
def test_an_operator_resolves_an_effect_whose_run_is_archived_only_then(flag, then):
    python(DIES, CANARY, status=-signal.SIGKILL)
    everything = ("--state", "interrupted", "--older-than", "0s", "--apply")
    archive = ("trace", "archive", "--destination", "old.sqlite", *everything)
    assert "1 run must stay while an effect is in doubt" in cli(*archive).stderr
    conforms(listed := json.loads(cli("effects", "--json").stdout), "wakelog-effects-v1")
    (short_id,) = [effect["effect_id"][7:19] for effect in listed]
    assert short_id in cli("effects").stdout
    assert "--applied" in cli_error("effects", "resolve", short_id, status=2)
    cli("effects", "resolve", short_id, flag, "--by", "ops", "--comment", "ticket 7")
    assert "ticket 7" in cli("export", "last").stdout
    assert json.loads(cli(*archive).stdout)["segments"] == 2
    assert "EffectNotInDoubt" in cli_error("effects", "resolve", short_id, "--applied")
    assert Bank(verify=None).outcomes(1, CANARY) == [then]
    assert CANARY not in stored_text()


@pytest.mark.parametrize(
    "options",
    [
        {"idempotency_key": str},
        {"name": "t", "verify": str},
        {"name": "t", "idempotency_key": "ref"},
        {"name": "t", "idempotency_key": str, "verify": asyncio.sleep},
        {"name": "t", "idempotency_key": str, "settle": -1},
        {"name": "t", "idempotency_key": str, "not_applied": "Declined"},
        {"name": "t", "idempotence_key": str},
    ],
)
def test_a_guard_that_could_not_work_is_refused_when_decorating(options):
    with pytest.raises(wakelog.SettingsError):
        wakelog.tool(**options)(lambda ref: None)


def test_a_spawned_worker_cannot_lose_the_tenant_and_pay_again():
    bank = Bank()
    with wakelog.run(tenant="a"):
        bank.pay("p1")
    assert outcome(bank.pay, "p1") == "TenantUnknown"
    source = """
        pay = wakelog.tool(lambda key: print("paid"), name="pay", idempotency_key=str)
        pay("p1")
    """
    assert "is called for tenants" in python(source, status=1).stderr
    assert (bank.requests, cli("effects", "--json").stdout) == (1, "[]\n")


def test_a_key_function_that_raises_leaves_a_refusal_in_the_trace():
    pay = wakelog.tool(lambda order: 1, name="pay", idempotency_key=lambda order: order["id"])
    with wakelog.run() as run:
        assert outcome(pay, {}) == "KeyInvalid"
    (refusal,) = payloads_of(run, "tool_execution_status")
    assert (refusal["tool_ref"], refusal["runtime_error_code"]) == ("tool:pay", "KeyInvalid")
