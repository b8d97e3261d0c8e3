"""What makes two calls the same effect, and what happens when their arguments differ."""

import dataclasses
import enum
import hmac
import json
import threading
import time
import uuid
from collections import namedtuple
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

import msgspec
import pydantic
import pytest

import wakelog
from support import cli, cli_error, payloads_of
from wakelog.journal import entries


@dataclasses.dataclass
class Transfer:
    cents: int
    account: str = dataclasses.field(repr=False)
    made_at: float = dataclasses.field(compare=False, default_factory=time.monotonic)


class Order(pydantic.BaseModel, extra="allow"):
    shop: str = "s"
    card: pydantic.SecretStr | None = None


class Line(msgspec.Struct):
    sku: str


class Kind(enum.Enum):
    REFUND = "refund"


def outcome(function, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except Exception as error:
        return getattr(error, "code", type(error).__name__)


def outcomes(*keys):
    pay = wakelog.tool(lambda key: "paid", name="pay", idempotency_key=lambda key: key)
    with wakelog.run(store="memory"):
        return [outcome(pay, key) for key in keys]


ID = uuid.UUID(int=7)
at = datetime.fromisoformat


@pytest.mark.parametrize(
    "keys",
    [
        (Decimal("10.50"), Decimal("10.5"), 10.5, "10.5"),
        (100, 100.0, Decimal("1E+2"), Decimal("100.00"), "100"),
        (("a", 0), ["a", -0.0], ("a", Decimal("-0.00")), ("a", False)),
        (at("2026-01-01T12:00Z"), at("2026-01-01T13:00+01:00")),
        (("a", 1), namedtuple("Pair", "x y")("a", 1)),
        ({"a": 1, "b": {2, 3}}, {"b": frozenset({3, 2}), "a": 1.0}),
        (Transfer(5, "A"), Transfer(5, "A")),
        (Kind.REFUND, "refund"),
        (ID, str(ID)),
        (b"k", bytearray(b"k")),
    ],
)
def test_equal_values_are_one_key(keys):
    assert outcomes(*keys) == ["paid"] + ["AlreadyApplied"] * (len(keys) - 1)


@pytest.mark.parametrize(
    "keys",
    [
        (Transfer(5, "A"), Transfer(5, "B")),
        (Order(), Order(number=1), Order(number=2)),
        (Order(card="1"), Order(card="2")),
        (Line("a"), Line("b")),
        (Decimal("1." + "0" * 40 + "1"), 1, 10, "010"),
        (at("2026-01-01T12:00"), at("2026-01-01T12:00Z")),
        (("a", None), ("a", "None"), ("a", ""), ("a,", ""), (("a",), None)),
        ("x" * 5000 + "a", "x" * 5000 + "b", "\ud800", "\ud801"),
    ],
)
def test_different_values_are_different_keys(keys):
    assert set(outcomes(*keys)) == {"paid"}


def test_a_key_that_identifies_nothing_or_cannot_be_read_whole_is_refused():
    cycle = []
    cycle += [cycle, cycle, cycle]
    blank = [None, " ", (), {}, (None, ""), {"id": None}, True]
    unreadable = [float("nan"), Decimal("1e99999"), Transfer(1, object()), cycle, {1: 1, "1": 2}]
    assert set(outcomes(*blank, *unreadable)) == {"KeyInvalid"}


@pytest.mark.parametrize(
    ("key", "spelling"),
    [(Decimal("10.50"), '"10.50"'), (("a", None), '["a","None"]'), ("P-1", '"P-1"')],
)
def test_an_effect_that_the_first_release_recorded_is_found(pipeline, key, spelling):
    secret = pipeline.recorder.journal_keys().effect_key
    digest = hmac.digest(secret, f'["pay",null,{spelling}]'.encode(), "sha256").hex()
    entry = b'{"state":"applied","tool_ref":"tool:pay","run_id":"run-1","since":1}'
    entries.swap(pipeline.store, f"effect:sha256:{digest}", None, entry)
    pay = wakelog.tool(lambda key, cents: "paid", name="pay", idempotency_key=lambda key: key)
    with pipeline.run():
        assert outcome(pay, key, 5) == "AlreadyApplied"


class Bank(dict):
    def __init__(self, **options):
        self.error, self.applies = None, True
        options = {"verify": lambda order: self.get(order), "settle": 0} | options
        self.refund = wakelog.tool(
            self.request, name="refund", idempotency_key=lambda order: order, **options
        )

    def request(self, order, cents, reason="", client=None):
        if self.applies:
            self[order] = f"receipt for {cents}"
        if self.error:
            raise self.error
        return self[order]


@pytest.mark.parametrize("error", [None, TimeoutError])
def test_the_same_key_with_other_arguments_is_refused_with_what_was_found(error):
    bank = Bank()
    bank.error = error
    outcome(bank.refund, "O-1", 1650)
    for _ in range(2):
        with pytest.raises(wakelog.KeyReused, match=r"other arguments: cents$") as caught:
            bank.refund("O-1", 900)
        assert caught.value.result == "receipt for 1650"
    assert bank.refund("O-1", cents=Decimal("1650.0")) == "receipt for 1650"


def test_live_objects_and_ignored_arguments_do_not_count():
    bank = Bank(ignore=["reason"])
    bank.refund("O-1", 5, "late", threading.Lock())
    assert bank.refund("O-1", 5, "damaged", object()) == "receipt for 5"
    with pytest.raises(wakelog.SettingsError, match="ignore names 'why'"):
        Bank(ignore=["why"])


def test_an_argument_that_the_first_attempt_ignored_does_not_count_later():
    Bank(ignore=["reason"]).refund("O-1", 5, "late")
    assert outcome(Bank().refund, "O-1", 5, "late") == "AlreadyApplied"


def test_after_a_proven_absence_new_arguments_are_fine():
    bank = Bank()
    bank.error, bank.applies = TimeoutError, False
    outcome(bank.refund, "O-1", 1650)
    bank.error, bank.applies = None, True
    assert [outcome(bank.refund, "O-1", cents) for cents in (900, 900, 1650)] == [
        "receipt for 900",
        "receipt for 900",
        "KeyReused",
    ]


@pytest.mark.parametrize(("verify_first", "expected"), [(True, "old"), (False, "receipt for 5")])
def test_a_new_journal_asks_before_the_first_attempt(verify_first, expected):
    bank = Bank(verify_first=verify_first)
    bank["O-1"] = "old"
    with wakelog.run(budget=wakelog.Budget(tool_calls=1)):
        assert bank.refund("O-1", 5) == expected


def test_a_look_up_that_fails_on_a_new_key_is_recorded_and_the_call_goes_on():
    with wakelog.run() as run:
        assert Bank(verify=lambda order: 1 / 0).refund("O-1", 5) == "receipt for 5"
    (status,) = payloads_of(run, "tool_execution_status")
    assert (status["status"], status["runtime_error_code"]) == ("accepted", "ZeroDivisionError")


def test_a_body_can_say_that_it_did_nothing_but_not_for_the_tool_around_it():
    bank = Bank(verify=None)
    bank.error, bank.applies = wakelog.NotApplied("declined"), False
    outer = wakelog.tool(lambda: bank.refund("O-1", 5), name="outer", idempotency_key=lambda: 1)
    assert [outcome(outer), outcome(outer)] == ["NotApplied", "UnverifiedRetry"]
    bank.error, bank.applies = None, True
    assert bank.refund("O-1", 7) == "receipt for 7"


def test_an_operator_corrects_an_effect_that_is_wrongly_applied_with_a_reason():
    bank = Bank(verify=None)
    bank.refund("O-1", 5)
    (effect,) = json.loads(cli("effects", "--all", "--json").stdout)
    resolve = ("effects", "resolve", effect["effect_id"], "--not-applied")
    assert "give the reason as --comment" in cli_error(*resolve)
    cli(*resolve, "--comment", "the bank reversed it")
    assert '"corrects":"applied"' in "".join(cli("export", "last").stdout.split())
    assert bank.refund("O-1", 6) == "receipt for 6"


def test_an_operator_can_free_a_key_that_a_living_process_holds():
    @wakelog.tool(name="pay", idempotency_key=lambda: 1)
    def pay():
        (effect,) = json.loads(cli("effects", "--all", "--json").stdout)
        resolve = ("effects", "resolve", effect["effect_id"], "--applied", "--comment", "it hangs")
        assert "--force" in cli_error(*resolve)
        cli(*resolve, "--force")
        raise TimeoutError

    assert [outcome(pay), outcome(pay)] == ["TimeoutError", "AlreadyApplied"]


@pytest.mark.parametrize(
    ("first", "given", "expected"),
    [
        ("acme", None, "AlreadyApplied"),
        ("acme", "acme", "AlreadyApplied"),
        ("acme", "other", "TenantChanged"),
        (None, "acme", "TenantChanged"),
        ("owner@example.com", None, "AlreadyApplied"),
        ("owner@example.com", "owner@example.com", "AlreadyApplied"),
    ],
)
def test_a_resume_keeps_its_tenant_or_is_refused(pipeline, first, given, expected):
    bank = Bank(verify=None)
    with suppress(KeyError), pipeline.run(tenant=first, user="u@example.com") as run:
        bank.refund("O-1", 5)
        raise KeyError

    def resume():
        with pipeline.run(resume=run.id, tenant=given):
            bank.refund("O-1", 5)

    assert outcome(resume) == expected
    starts = [e["payload"] for e in pipeline.journal.events(run.id) if e["kind"] == "run_started"]
    assert starts[0]["label_digests"] == starts[-1]["label_digests"]
    assert starts[0]["labels"] == starts[-1]["labels"]
    assert "example.com" not in str(starts)
