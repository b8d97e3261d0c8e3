import json

import pytest
from opentelemetry.sdk.trace import TracerProvider

import wakelog
from collecting import exported
from support import CANARY, cli, eventually, shared, stored_text
from wakelog_plugins.otel.processor import JournalProcessor


def tokens(spans):
    return [
        s["with"]["gen_ai.usage.input_tokens"]
        for s in spans
        if "gen_ai.usage.input_tokens" in s["with"]
    ]


def long_texts(value):
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from long_texts(member)
    elif isinstance(value, str) and len(value) > 150:
        yield json.dumps(value[:150], ensure_ascii=False)[1:-1]


@pytest.mark.parametrize(
    ("name", "count", "expected"),
    [
        ("proto-example-trace", 1, []),
        ("kagent-adk-tempo-export", 86, [2256, 2392]),
        ("langchain-rag-openinference", 18, [629]),
    ],
)
def test_a_real_file_imports_as_a_tree_with_its_tokens_once_and_no_prompt(name, count, expected):
    file = shared(f"samples/otlp/{name}.json")
    cli("import", file)
    assert "unchanged" in cli("import", "-", input=file.read_text()).stderr
    assert (len(spans := exported()), tokens(spans)) == (count + 1, expected)
    lines = cli("inspect", "last").stdout.splitlines()
    assert sum("─ " in line for line in lines) == count
    assert "observed, not gated" in lines[0]
    texts, stored = list(long_texts(json.loads(file.read_text()))), stored_text()
    assert bool(texts) == bool(expected)
    assert not any(text in stored for text in texts)
    cli("audit", "--trace", "last")


@pytest.fixture
def tracer(pipeline):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(JournalProcessor(pipeline))
    return provider.get_tracer("test")


CHAT = {
    "gen_ai.operation.name": "chat",
    "gen_ai.usage.input_tokens": 7,
    "gen_ai.input.messages": CANARY,
}


def test_the_processor_records_a_trace_once_it_has_ended(tracer, pipeline):
    with pytest.raises(KeyError), tracer.start_as_current_span("job"):
        tracer.start_span("chat", attributes=CHAT).end()
        assert pipeline.journal.runs() == []
        raise KeyError(CANARY)
    assert ([run.state for run in pipeline.journal.runs()], tokens(exported())) == (["failed"], [7])
    assert CANARY not in stored_text()


def test_the_processor_does_not_hold_a_finished_call_until_a_long_trace_ends(
    tracer, pipeline, monkeypatch
):
    monkeypatch.setattr("wakelog_plugins.otel.processor._MAX_SECONDS_HELD", 0)
    with tracer.start_as_current_span("job"):
        tracer.start_span("chat", attributes=CHAT).end()
        eventually(lambda: [run.input_tokens for run in pipeline.journal.runs()] == [7])
    assert [(run.state, run.input_tokens) for run in pipeline.journal.runs()] == [("succeeded", 7)]


def test_a_call_that_a_gate_has_recorded_is_not_observed_again(tracer, pipeline):
    with pipeline.run():
        with tracer.start_as_current_span("chat", attributes=CHAT), wakelog.model_call("m"):
            pass
        with wakelog.model_call("m"):
            tracer.start_span("chat", attributes=CHAT).end()
    assert len(pipeline.journal.runs()) == 1
