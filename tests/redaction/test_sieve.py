"""In a long trace, which is read in columns, a leak is found wherever it stands."""

import copy
import functools
import json
import re
from pathlib import Path

import pytest

from support import cli, small_trace
from wakelog.format.trace_files import open_trace_file
from wakelog.redaction.pattern_set import PatternSet
from wakelog.redaction.sieve import Sieve

EVENT = {
    "kind": "call_completed",
    "air_ref": {"owner_ref": "skill:m/Main", "node_id": "node:" + "n" * 200},
    "payload": {
        "target_ref": "function:m/step",
        "call_started_event_id": "event:run-small:1",
        "trace_context": {"span_id": "span:run-small:0:2", "target_ref": "skill:m/Main"},
    },
}
LEAK = "ana@example.org"
PLACES = (700, 701, 1400)


def long_trace(path=None, value=LEAK):
    """The text is spelt as `export` spells it, and makes several groups."""
    document = small_trace(middle=[copy.deepcopy(EVENT) for _ in range(1500)])
    order = ("event_id", "run_id", "sequence_index", "observed_at", "kind", "air_ref", "payload")
    events = [{key: each[key] for key in order if key in each} for each in document["events"]]
    for index in PLACES if path else ():
        *holders, key = path.split(".")
        functools.reduce(dict.get, holders, events[index])[key] = value
    return json.dumps(document | {"events": events}, separators=(",", ":"))


def written(text):
    Path("long.json").write_text(text)
    return "long.json"


@pytest.mark.parametrize(
    "path",
    """
    message air_ref.owner_ref payload.result payload.target_ref payload.caller_ref payload.agent_ref
    payload.trace_context.target_ref payload.trace_context.agent_ref
    """.split(),  # noqa: SIM905
)
def test_a_leak_is_found_each_time_that_it_comes(pipeline, path):
    trace = written(long_trace(path))
    report = cli("audit", "--trace", trace, "--output", "json", status=1).stdout
    assert {int(each) - 1 for each in re.findall(r"event:run-small:(\d+)", report)} == set(PLACES)
    assert pipeline.import_trace(trace).scrubbed_count == len(PLACES)
    stored = json.dumps(list(pipeline.journal.events("run-small")))
    expected = json.dumps(json.loads(long_trace(path, "GONE"))["events"])
    assert re.sub(r"\[redacted:email[:\w]*\]", "GONE", stored) == expected
    assert pipeline.import_trace(trace).outcome == "unchanged"


@pytest.mark.parametrize(
    "key", ["call_started_event_id", "trace_context.span_id", "trace_context.agent_invocation_id"]
)
def test_a_leak_in_an_id_is_refused(key):
    trace = written(long_trace(f"payload.{key}", f"span:{LEAK}"))
    assert "in an id" in cli("import", trace, status=1).stderr


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"kind":', f'"kind":"{LEAK}","kind":'),
        ('"owner_ref":', f'"owner_ref":"{LEAK}","owner_ref":'),
        ('"call_started_event_id":', f'"target_ref":"{LEAK}","target_ref":"function:m/step","call_started_event_id":'),  # noqa: E501
        ('"owner_ref":"s', '"owner_ref":\n"\\u0073'),
    ],
)  # fmt: skip
def test_another_spelling_is_stored_as_the_plain_one(old, new):
    with open_trace_file(written(long_trace())) as file:
        plain = b"".join(file.chunks())
    with open_trace_file(written(long_trace().replace(old, new))) as file:
        assert b"".join(file.chunks()) == plain


def test_what_repeats_is_suspect_only_until_it_has_passed():
    hints, counts = PatternSet(["run-small", "m/step"]), []
    with open_trace_file(written(long_trace())) as file:
        sieve = Sieve(file.header["run"])
        for group in file.groups():
            counts.append(len(positions := sieve.suspects(group, hints)))
            sieve.clear(group, positions)
    assert counts[0] > 100
    assert counts[1] == 1
