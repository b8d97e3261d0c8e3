import dataclasses
import datetime
import decimal
import enum
import json
import re
import threading
import uuid
from collections import OrderedDict, namedtuple
from pathlib import PurePosixPath

import pydantic
import pytest
from hypothesis import given, strategies as st

import wakelog
from support import CANARY, document_of, events_of, payloads_of
from wakelog.format.snapshot import as_json

MIB = 1024 * 1024


@wakelog.tool(capture=True)
def echo(value):
    return value


def recorded(value):
    with wakelog.run(store="memory") as run:
        assert echo(value) is value
    (started,), (completed,) = payloads_of(run, "call_started"), payloads_of(run, "call_completed")
    assert started["arguments"]["value"] == completed["result"]
    return completed["result"]


def marker(why, **facts):
    return {"$wakelog": why, **facts}


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass(slots=True)
class Order:
    total: float
    hidden: str = dataclasses.field(default=CANARY, repr=False)


class Model(pydantic.BaseModel):
    score: float
    pin: pydantic.SecretStr


class Hostile:
    def __getattribute__(self, name):
        raise AssertionError("recording ran the user's code")

    __repr__ = __str__ = __iter__ = __len__ = __getattribute__


class HostileDict(dict):
    items = keys = values = __iter__ = __len__ = Hostile.__getattribute__


class HostileText(str):
    __str__ = __len__ = encode = isascii = Hostile.__getattribute__


CASES = [
    ("é😀\n", "é😀\n"),
    (2**53 - 1, 2**53 - 1),
    (2**53, "9007199254740992"),
    ([-(2**70)], [str(-(2**70))]),
    (10**5000, marker("truncated", type="int")),
    (float("nan"), marker("nan")),
    ([float("inf"), float("-inf")], [marker("infinity"), marker("-infinity")]),
    ("a\ud800", marker("invalid_unicode", text=r"a\ud800")),
    ((1, {3, 2}), [1, [2, 3]]),
    ({1: "a", "1": "b", None: "c", (1, 2): "d"}, {"1": "a", "1#1": "b", "null": "c", "[1,2]": "d"}),
    (OrderedDict(a=Colour.RED), {"a": "red"}),
    (namedtuple("Point", "x y")(1, 2), {"x": 1, "y": 2}),
    (Order(float("nan")), {"total": marker("nan")}),
    (Model(score=0.5, pin=CANARY), {"score": 0.5, "pin": marker("object", type="SecretStr")}),
    (datetime.datetime(2026, 1, 2, tzinfo=datetime.UTC), "2026-01-02T00:00:00+00:00"),
    ([decimal.Decimal("1.10"), PurePosixPath("a/b")], ["1.10", "a/b"]),
    (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
    (threading.Lock(), marker("object", type="lock")),
    ((n for n in range(3)), marker("object", type="generator")),
    (ValueError(CANARY), marker("object", type="ValueError")),
    (Order.__new__(Order), marker("unreadable", type="Order")),
    ([Hostile()], [marker("object", type="Hostile")]),
    (HostileDict(a=HostileText("b")), {"a": "b"}),
]


@pytest.mark.parametrize("number", range(len(CASES)))
def test_a_value_becomes_json_or_a_marker(number):
    value, expected = CASES[number]
    assert recorded(value) == expected


def test_a_value_is_copied_at_the_call():
    @wakelog.step(capture=True)
    def grow(items):
        items.append("later")

    with wakelog.run() as run:
        grow(["first"])
    assert payloads_of(run, "call_started")[0]["arguments"] == {"items": ["first"]}


def test_a_cycle_is_marked_but_a_shared_value_is_not():
    shared = [1]
    value = {"a": shared, "b": shared}
    value["self"] = value
    assert recorded(value) == {"a": [1], "b": [1], "self": marker("cycle", type="dict")}


@pytest.mark.slow
def test_depth_and_breadth_are_bounded():
    deep = wide = []
    for _ in range(10_000):
        deep = [deep]
    for _ in range(25):
        wide = [wide] * 10
    assert (
        json.dumps(recorded(deep))
        == "[" * 32 + json.dumps(marker("too_deep", type="list")) + "]" * 32
    )
    assert recorded(wide) == marker("truncated", type="list")


def test_bytes_leave_only_size_and_digest():
    result = recorded(CANARY.encode())
    assert result == marker("bytes", size=len(CANARY), digest=result["digest"])


@pytest.mark.parametrize("value", ["x" * 20_000_000, ["é" * 100] * 20_000, "\0" * 200_000], ids=len)
def test_a_huge_value_keeps_size_and_digest(value):
    result = recorded(value)
    assert result["$wakelog"] == "truncated"
    assert result["size"] >= len(value)
    assert re.fullmatch("ps_[0-9a-f]{16}", result["digest"])


def test_only_the_largest_parts_of_an_oversized_event_give_way():
    @wakelog.step(capture=True)
    def function(small, large, larger):
        return {"id": 7, "body": "a@b.co " * 100_000}  # Grows past the limit once scrubbed.

    with wakelog.run() as run:
        function("s", "x" * 600_000, "y" * 700_000)
    arguments = payloads_of(run, "call_started")[0]["arguments"]
    assert (arguments["small"], len(arguments["large"])) == ("s", 600_000)
    result = payloads_of(run, "call_completed")[0]["result"]
    assert result["id"] == 7
    assert arguments["larger"]["$wakelog"] == result["body"]["$wakelog"] == "truncated"
    assert max(len(json.dumps(event)) for event in events_of(run)) < MIB


def test_values_that_cannot_be_read_have_no_pseudonym():
    with wakelog.run() as run:
        for value in ({"a": 1, "b": 2}, {"b": 2, "a": 1}, b"x", b"y", [object()]):
            echo(value)
    one, same, x, y, opaque = (
        p["parameters"][0]["pseudonym"] for p in payloads_of(run, "call_started")
    )
    assert one == same != x != y
    assert opaque is None


def test_words_that_toubas_audit_refuses_get_an_underscore():
    @wakelog.tool(capture=True)
    def chat(messages, raw_payload, Verified):
        return {"Compliant": "the Secret Value", "Compliant_": 1}

    with wakelog.run() as run:
        chat(["hi"], {"sql_row": 1}, "Unverified")
    (started,) = payloads_of(run, "call_started")
    expected = {"messages_": ["hi"], "raw_payload_": {"sql_row_": 1}, "Verified_": "Unverified_"}
    assert started["arguments"] == expected
    assert [each["name"] for each in started["parameters"]] == [
        "messages",
        "raw_payload",
        "Verified_",
    ]
    result = payloads_of(run, "call_completed")[0]["result"]
    assert result == {"Compliant__": "the Secret_Value", "Compliant_": 1}


ANY_TEXT = st.text(st.characters()) | st.sampled_from(["}\n{", '"', "\\", "raw_payload"])
ANYTHING = st.recursive(
    st.none()
    | st.integers()
    | st.floats()
    | ANY_TEXT
    | st.binary()
    | st.decimals()
    | st.builds(object),
    lambda inner: st.lists(inner) | st.dictionaries(ANY_TEXT | st.floats() | st.binary(), inner),
    max_leaves=15,
)


@given(ANYTHING, ANY_TEXT)
def test_no_value_and_no_name_breaks_a_run_or_its_trace(value, name):
    @wakelog.step(name=f"n{name}", capture=True)
    def keywords(**named):
        return wakelog.bind(name, value)

    with wakelog.run(name, store="memory", metadata={name: value}) as run:
        assert echo(value) is keywords(**{name: value})
    assert document_of(run)["events"][-1]["payload"]["status"] == "success"
    assert "redaction_failed" not in json.dumps(document_of(run))


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
        lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.integers(), inner),
    )
)
def test_plain_containers_are_copied_as_all_others_are(value):
    assert as_json([value], None) == as_json((value,), None)
