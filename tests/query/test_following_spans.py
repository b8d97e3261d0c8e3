"""`export --format calls --follow` of spans, which arrive before their root."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from tracing import chat, line, span
from wakelog.cli import following
from wakelog.cli.export import export
from wakelog.plugin.receiving import SpanIntake, spans_of_request

ROOT = span(
    1,
    0,
    "invoke_agent support",
    {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support", "user.id": "u-7"},
)


def arrive(pipeline, *spans):
    read = spans_of_request(line(*spans), is_json=True, capture=False)
    list(SpanIntake(pipeline.recorder, live=True).add(read))


def exported(*arguments, out="calls.jsonl"):
    result = CliRunner().invoke(export, ["--format", "calls", "--out", out, *arguments])
    assert result.exit_code == 0, result.exception
    rows = map(json.loads, Path(out).read_text().splitlines())
    return sorted(rows, key=lambda row: row["sequence_index"])


@pytest.mark.parametrize("filters", [(), ("--user", "u-7")])
def test_spans_wait_for_their_root_and_get_its_labels(pipeline, filters):
    for number in (2, 3):
        arrive(pipeline, chat(number, 1))
        assert exported("--follow", "--once", *filters) == []
    arrive(pipeline, ROOT)
    assert len(exported("--follow", "--once", *filters)) == 3
    arrive(pipeline, chat(4, 1))
    rows = exported("--follow", "--once", *filters)
    assert [(row["user"], row["agent"]) for row in rows if row["model"]] == [("u-7", "support")] * 3
    assert rows == exported(*filters, out="whole.jsonl")


def test_spans_whose_root_never_comes_are_exported_at_last(pipeline, monkeypatch):
    arrive(pipeline, chat(2, 1))
    assert exported("--follow", "--once") == []
    later = following.time.time() + following.ROOT_SECONDS
    monkeypatch.setattr("time.time", lambda: later)
    assert [row["model"] for row in exported("--follow", "--once")] == ["m"]
