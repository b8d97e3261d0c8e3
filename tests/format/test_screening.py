"""The bulk screens give the answers of the checks that look at one event at a time."""

import copy
import functools
import re

import pytest
from hypothesis import given, strategies as st

import wakelog
from support import cli, saved, small_trace
from wakelog.format.groups import EventGroup
from wakelog.format.validation import Validator
from wakelog.redaction.pattern_set import PatternSet

EVENT = {
    "kind": "call_completed",
    "observed_at": "2026-03-01T09:00:00.000Z",
    "air_ref": {"owner_ref": "skill:m/Main"},
    "payload": {
        "call_started_event_id": "event:run-small:1",
        "trace_context": {"span_id": "span:2", "parent_span_id": "span:1", "target_ref": "tool:t"},
    },
}
DEEP = functools.reduce(lambda inner, _: [inner], range(128), [])
PATHS = """
    event_id run_id sequence_index kind observed_at message air_ref payload other air_ref.x
    payload.x payload.raw_payload payload.call_started_event_id payload.trace_context
""".split()  # noqa: SIM905
PATHS += [
    f"payload.trace_context.{key}"
    for key in ("span_id", "parent_span_id", "target_ref", "agent_ref", "call_event_id", "other")
]
VALUES = [
    *(..., None, True, 2, 2.0, "", " ", "x", "\ud800", "span:2", "event:run-small:2", {}, []),
    *("run_completed", "failure_detected", "admission_refused", "2026-02-30T09:00:00.000Z"),
    *(DEEP, DEEP[0][0], [{"secret_values": 1}], {"payload_raw": 1}),
]


def verdict(document, *, in_bulk):
    first, *middle, _ = document["events"]
    validator = Validator({key: document[key] for key in document if key != "events"})
    validator.check(first)
    try:
        if in_bulk:
            validator.check_all(EventGroup.of(middle))
        else:
            list(map(validator.check, middle))
    except wakelog.InvalidTrace as error:
        return error.code, error.path
    return validator.count


@pytest.mark.parametrize("path", PATHS)
def test_the_screen_lets_no_fault_through(path):
    *holders, key = path.split(".")
    for value in VALUES:
        document = small_trace(middle=[copy.deepcopy(EVENT) for _ in range(3)])
        holder = functools.reduce(dict.get, holders, document["events"][2])
        holder[key] = value
        if value is ...:
            del holder[key]
        assert verdict(document, in_bulk=True) == verdict(document, in_bulk=False), value


def test_regular_events_pass_without_being_checked_one_by_one(monkeypatch):
    checked, check = [], Validator.check
    monkeypatch.setattr(Validator, "check", lambda *each: checked.append(check(*each)))
    assert (verdict(small_trace(middle=[EVENT] * 3), in_bulk=True), len(checked)) == (4, 1)


@given(st.lists(st.text("abc", max_size=4)), st.sampled_from(["ab", "^a", "c$", "b*", "^$"]))
def test_the_lines_that_a_pattern_matches(lines, pattern):
    text = "".join(f"{line}\n" for line in lines).encode()
    expected = [number for number, line in enumerate(lines) if re.search(pattern, line)]
    found = PatternSet([pattern]).lines_in(text)
    assert [each for each in found if each in expected] == expected
    assert found == expected or pattern == "^$"  # That also matches after the last newline.


def test_a_few_leaks_among_many_events_are_found_and_scrubbed(pipeline):
    middle = [EVENT] * 3000
    middle[1500] = {"kind": "scope_entered", "message": "write to ana@example.org"}
    middle[1600] = {"kind": "scope_entered", "payload": {"raw_prompt": "hello"}}
    middle[1700] = {"kind": "user_interaction_answered", "payload": {"answer": "yes"}}
    middle[1800] = {"kind": "scope_entered", "payload": {"redaction_failed": {}}}
    trace = saved(small_trace(middle=middle))
    report = cli("audit", "--trace", trace, "--output", "json", status=1).stdout
    assert set(re.findall(r"event:run-small:(\d+)", report)) == {"1502", "1602", "1702", "1802"}
    assert pipeline.import_trace(trace).scrubbed_count == 1
    assert "ana@" not in str(list(pipeline.journal.events("run-small")))
