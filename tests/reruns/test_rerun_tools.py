import asyncio
import dataclasses
import datetime
import enum
import json
import os
import re
import subprocess
import sys
import uuid
from decimal import Decimal
from pathlib import Path
from typing import Literal, NamedTuple, TypedDict

import msgspec
import pydantic
import pytest

import wakelog
from conversing import EMAIL, exported
from support import REPOSITORY, calls_of, cli, in_bare_thread, program
from wakelog.views.diff import diff


class Declined(Exception):
    def __init__(self, order, reason):
        super().__init__(f"{order} declined: {reason}")


bodies = []


@pytest.fixture(autouse=True)
def no_bodies_yet():
    bodies.clear()


@wakelog.tool(name="look_up", capture=True)
def look_up(order):
    bodies.append(order)
    return {
        "order": order,
        "status": "Verified",
        "messages": len(bodies),
        "email": f"{order}.{EMAIL}",
    }


@wakelog.tool(name="refund", capture=True, idempotency_key=lambda order: order)
def refund(order) -> None:
    bodies.append(order)
    if order == "disputed":
        raise Declined(order, "already disputed")


def recorded(function, **options):
    with wakelog.run("support", **options) as run:
        function()
    bodies.clear()
    return run


def tape_of(run, name="tape.json"):
    Path(name).write_text(exported(run, "tape"))
    return name


def test_tools_are_answered_and_no_key_is_claimed():
    tape = tape_of(recorded(lambda: (look_up("A"), look_up("A"), refund("A"))))
    with wakelog.rerun(tape, store="memory") as run:
        first, second, refunded = look_up("A"), look_up("A"), refund("A")
    assert (first["status"], first["messages"], second["messages"], refunded) == (
        "Verified",
        1,
        2,
        None,
    )
    assert first["email"].startswith("[redacted:email:")
    assert not bodies and not list(run.pipeline.store.entries("effect:"))
    refund("B")
    assert bodies == ["B"]


def test_the_new_run_is_like_the_old_one():
    def agent():
        with wakelog.run("support", tenant="acme") as run:
            wakelog.step(lambda: refund("A"), name="decide")()
        return run

    old = agent()
    with wakelog.rerun(old.id[:12]) as new:
        agent()
    journal = new.pipeline.journal
    assert calls_of(new) == calls_of(old)
    assert diff(journal.trace(old.id), journal.trace(new.id))["first_difference"] is None
    assert journal.run_ids(where={"rerun_of": old.id}) == [new.id]


def test_calls_may_come_in_any_order_and_from_any_thread():
    other = f"other.{EMAIL}"
    run = recorded(lambda: [look_up(each) for each in ("A", "B", EMAIL, other)])
    with wakelog.rerun(run.id):
        answers = [look_up(other), in_bare_thread(look_up, "B"), look_up(EMAIL), look_up("A")]
    assert [each["messages"] for each in answers] == [4, 2, 3, 1]
    assert not bodies


def test_an_async_tool():
    @wakelog.tool(name="price", capture=True)
    async def price(item) -> Decimal | None:
        bodies.append(item)
        return Decimal("9.50") if item else None

    async def main(block):
        async with block as run:
            assert await asyncio.gather(price("tea"), price("")) == [Decimal("9.50"), None]
        return run

    asyncio.run(main(wakelog.rerun(asyncio.run(main(wakelog.run())).id)))
    assert bodies == ["tea", ""]


def test_no_body_runs_while_recording_is_off(monkeypatch):
    tape = tape_of(recorded(lambda: look_up("A")))
    monkeypatch.setenv("WAKELOG_DISABLED", "1")
    with wakelog.rerun(tape):
        assert look_up("A")["order"] == "A"
    assert not bodies


@pytest.mark.parametrize("capture_errors", [True, False])
def test_a_failure_comes_back_in_its_class(capture_errors):
    with pytest.raises(Declined), wakelog.run(capture_errors=capture_errors) as run:
        refund("disputed")
    message = "disputed declined: already disputed" if capture_errors else "not captured"
    with pytest.raises(Declined, match=message), wakelog.rerun(run.id):
        refund("disputed")
    assert bodies == ["disputed"]


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (
            lambda: (look_up("A"), refund("B")),
            r'call 2 \(the tool refund\) differs at arguments.order\n  recorded: "A"\n  now: +"B"',
        ),
        (
            lambda: look_up("A"),
            r'ended without making call 2 \(the tool refund with {"order":"A"}\)',
        ),
        (lambda: (look_up("A"), look_up("A")), "calls the tool look_up .* goes on with call 2"),
        (lambda: (look_up("A"), refund("A"), refund("A")), "the record has no more calls"),
    ],
)
def test_a_divergence_is_named(agent, message):
    run = recorded(lambda: (look_up("A"), refund("A")))
    with pytest.raises(wakelog.Diverged, match=message), wakelog.rerun(run.id) as new:
        agent()
    assert not bodies and new.ending["reason"] == "Diverged"


def test_a_divergence_that_is_caught_still_fails_the_rerun():
    run = recorded(lambda: look_up("A"))
    with pytest.raises(wakelog.Diverged, match='"B"'), wakelog.rerun(run.id):
        for order in "BA":
            with pytest.raises(wakelog.Diverged):
                look_up(order)


def test_one_hidden_value_in_place_of_another_is_a_divergence():
    def agent(which):
        refund([look_up("A"), look_up("B")][which]["email"])

    tape = tape_of(recorded(lambda: agent(0)))
    with wakelog.rerun(tape, store="memory"):
        agent(0)
    with pytest.raises(wakelog.Diverged), wakelog.rerun(tape, store="memory"):
        agent(1)


def test_a_value_that_was_hidden_only_in_a_result_still_matches():
    find = wakelog.tool(lambda: {"password": "tulips"}, name="find", capture=True)

    def agent():
        look_up(f"the {find()['password']} order")

    with wakelog.rerun(recorded(agent).id):
        agent()


@pytest.mark.parametrize(
    ("tool", "message"),
    [
        (wakelog.tool(lambda: 1, name="t"), "give the tool capture=True"),
        (wakelog.tool(lambda: [object()], name="t", capture=True), r"not captured \(object\)"),
        (wakelog.tool(lambda: (yield 1), name="t", capture=True), "what it yields"),
    ],
)
def test_a_value_that_was_not_captured_is_an_error(tool, message):
    run = recorded(lambda: str([*result] if (result := tool()) != 1 else 1))
    with pytest.raises(wakelog.NotCaptured, match=message), wakelog.rerun(run.id):
        list(tool())


class State(enum.Enum):
    OPEN = "open"


class Line(NamedTuple):
    item: str
    price: Decimal


class Place(TypedDict):
    since: datetime.date


class Card(pydantic.BaseModel):
    kind: Literal["card"]
    expires: datetime.datetime


class Cash(msgspec.Struct):
    kind: Literal["cash"]
    amount: float


@dataclasses.dataclass(frozen=True)
class Order:
    id: uuid.UUID
    state: State
    lines: tuple[Line, ...]
    paid: list[Card | Cash]
    places: dict[int, Place]
    tags: set[str]
    wait: datetime.timedelta
    parent: Order | None = None
    card_number: int = 0


def test_a_result_comes_back_in_its_declared_type():
    paid = [
        Cash("cash", 2.0),
        Card(kind="card", expires=datetime.datetime(2030, 1, 2, tzinfo=datetime.UTC)),
    ]
    places, wait = (
        {7: {"since": datetime.date(2020, 1, 2)}},
        datetime.timedelta(days=-2, seconds=5.5),
    )
    order = Order(
        uuid.UUID(int=5), State.OPEN, (Line("tea", Decimal("1.10")),), paid, places, {"a"}, wait
    )
    order = dataclasses.replace(order, parent=order, card_number=4111111111111111)

    @wakelog.tool(name="order", capture=True)
    def get_order() -> Order:
        return order

    with wakelog.rerun(recorded(get_order).id):
        revived = get_order()
    assert revived.card_number.startswith("[redacted:")
    assert repr(revived.parent) == repr(order.parent)


@pytest.mark.parametrize(
    "damage", ["", "[]", '{"calls": 1}', {"call": 1}, {"call": 1, "model": "m", "input": [{}]}]
)
def test_a_file_that_is_no_tape(damage):
    tape = {"schema_version": "wakelog-tape-v1", "run_id": "r", "name": "n", "calls": [damage]}
    Path("tape.json").write_text(damage if isinstance(damage, str) else json.dumps(tape))
    with (
        pytest.raises(wakelog.WakelogError, match=r"tape\.json is not a tape"),
        wakelog.rerun("tape.json"),
    ):
        pytest.fail("the block must not run")


def test_a_tape_as_windows_saves_it():
    tape = Path(tape_of(recorded(lambda: look_up("é"))))
    tape.write_text(tape.read_text(), "utf-8-sig", newline="\r\n")
    with wakelog.rerun(tape):
        assert look_up("é")["order"] == "é"


def test_the_command():
    path = program("""
        import threading
        @wakelog.tool(capture=True)
        def pay(order):
            print("paying")
            return f"paid {order}"
        threading.Thread(target=lambda: (time.sleep(0.05), print(pay(sys.argv[1])))).start()
    """)
    assert cli("run", path, "A").stdout == "paying\npaid A\n"
    cli("export", "last", "--format", "tape", "--out", "tape.json")
    assert cli("rerun", "tape.json", path, "A").stdout == "paid A\n"
    diverged = cli("rerun", "tape.json", path, "B", status=6)
    assert not diverged.stdout and 'recorded: "A"' in diverged.stderr


@pytest.mark.slow
def test_the_example_of_the_docs_fails_and_passes_once_it_is_fixed():
    def run_pytest():
        command = [sys.executable, "-B", "-m", "pytest", "-p", "wakelog.testing.recorded"]
        environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        return subprocess.run(command, capture_output=True, text=True, env=environment, check=False)

    page = (REPOSITORY / "docs/reruns.md").read_text()
    agent, test = re.findall(r"```py(?:thon)?\n(.*?)```", page, re.S)
    assert len([line for line in test.splitlines() if line]) <= 5
    Path("support.py").write_text(agent)
    Path("test_support.py").write_text(test)
    subprocess.run([sys.executable, "support.py"], check=True, capture_output=True)
    cli(*re.search(r"# \$ wakelog (.*)", agent)[1].split())
    agent = agent.replace('return {"refund_cents": 1250}', "raise SystemExit")
    Path("support.py").write_text(agent)
    assert "$1250.00" in run_pytest().stdout
    Path("support.py").write_text(agent.replace("]:.2f", "] / 100:.2f"))
    assert run_pytest().returncode == 0
