"""Files as a Collector, a back end or an editor leaves them."""

import gzip
import io
import json
import sys
from compression import zstd
from pathlib import Path

import pytest
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

import wakelog
from support import cli, cli_error, peak_memory_mib
from tracing import RUN, chat, line, protobuf, request, span, stored_span_ids
from wakelog.ingest.otlp_files import OtlpFile, is_otlp

ROOT, CHILD = span(1, 0, "request"), chat(2, 1)
LOGS = LogsData(resource_logs=[{"scope_logs": [{"log_records": [{"time_unix_nano": 5}]}]}])
METRIC = {"name": "sixteen.letters.", "description": "8letters", "sum": {"is_monotonic": True}}
METRICS = MetricsData(resource_metrics=[{"scope_metrics": [{"metrics": [METRIC]}]}])
LINES = [b"{}\n", b'{"resourceMetrics":[]}\n', line(CHILD), b"\n", line(), line(ROOT)]
MESSAGES = [b"", LOGS.SerializeToString(), protobuf(CHILD), METRICS.SerializeToString()]
MESSAGES.append(protobuf(ROOT))


def frames(messages):
    return b"".join(len(each).to_bytes(4) + each for each in messages)


FORMS = {
    "lines": b"".join(LINES),
    "lines from Windows": b"".join(LINES).decode().replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": b"".join(LINES).decode().encode("utf-16"),
    "no line breaks": b"".join(LINES).replace(b"\n", b""),
    "indented": b"\n" + json.dumps(request(CHILD, ROOT), indent=2).encode(),
    "unindented": json.dumps(request(CHILD, ROOT), indent=0).encode(),
    "array": json.dumps([request(CHILD), {}, request(ROOT)]).encode(),
    "Jaeger's API": json.dumps({"result": request(CHILD, ROOT)}).encode(),
    "gzip in members": b"".join(map(gzip.compress, LINES)),
    "zstd in frames": b"".join(map(zstd.compress, LINES)),
    "bare protobuf": protobuf(CHILD) + protobuf(ROOT),
    "gzip of protobuf": gzip.compress(protobuf(CHILD, ROOT)),
    "framed protobuf": frames(MESSAGES),
    "framed zstd of protobuf": frames(map(zstd.compress, MESSAGES)),
    "framed zstd of JSON": frames(zstd.compress(each) for each in LINES if each.strip()),
    "zstd of framed protobuf": zstd.compress(frames(MESSAGES)),
}


def read(content):
    file = io.BytesIO(content)
    assert is_otlp(file)
    source = OtlpFile(file, capture=False)
    return [each.span_name for each in source.spans()], source


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_spans(form):
    names, source = read(FORMS[form])
    source.check()
    assert names == ["chat m", "request"]


@pytest.mark.parametrize("form", ["lines", "gzip in members", "bare protobuf", "framed protobuf"])
def test_a_file_that_is_still_being_written_gives_what_is_whole(form):
    names, source = read(FORMS[form][:-20])
    assert names == ["chat m"]
    with pytest.raises(wakelog.InvalidTrace, match=r"cut short.*was read: 1 span$"):
        source.check()


def test_a_torn_line_costs_no_other_and_the_mended_file_adds_only_what_was_missing():
    Path("spans").write_bytes(line(ROOT)[:70] + b"\n" + line(CHILD))
    assert "line 1: not JSON" in cli("import", "spans", status=1).stderr
    Path("spans").write_bytes(line(ROOT) + line(CHILD))
    assert cli("import", "spans", "spans").stdout == f"{RUN}\n"
    assert len(stored_span_ids()) == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (line(ROOT)[:-9], "not JSON"),
        (line(), "no span"),
        (line(ROOT, CHILD | {"traceId": "xyz"}), "span 2: traceId"),
        (line(ROOT | {"endTimeUnixNano": "noon"}), "endTimeUnixNano"),
        (line(ROOT | {"attributes": {}}), "attributes"),
        (line(7), "not an object"),
        (b'{"resourceSpans":' + b"[" * 1_000_000, "nested"),
        (b"\x1f\x8bnot gzip at all", "damaged"),
        (b"name,tokens\nchat,5\n", "OTLP spans in JSON or protobuf"),
        (b'{"data": [{"traceID": "1"}]}', "OTLP spans in JSON or protobuf"),
        (gzip.compress(b"\x89PNG"), "OTLP spans in JSON or protobuf"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_bad_file_gets_one_line_and_leaves_nothing(content, cause, journal_path):
    Path("bad").write_bytes(content)
    assert cause in cli_error("import", "bad")
    assert not journal_path.exists()


@pytest.mark.slow
@pytest.mark.parametrize("is_one_request", [False, True])
def test_memory_does_not_grow_with_the_file(is_one_request):
    def peak(count):
        traces = (f"{count + number:032x}" for number in range(count))
        groups = [[ROOT | {"traceId": each}, CHILD | {"traceId": each}] for each in traces]
        groups = [[each for group in groups for each in group]] if is_one_request else groups
        Path("spans").write_bytes(b"".join(line(*group) for group in groups))
        return peak_memory_mib(sys.executable, "-m", "wakelog", "import", "spans")

    assert peak(60_000) < peak(12_000) + 25
