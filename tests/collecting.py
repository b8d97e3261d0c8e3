"""A scripted OTLP/HTTP receiver on loopback."""

import gzip
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support import cli, conforms


def spans_in(request):
    return [span for each in request.resource_spans for span in each.scope_spans[0].spans]


class Collector(ThreadingHTTPServer):
    """`answer(handler, body)` gives (status, headers, body), "hang up", or None to accept."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.spans, self.headers, self.answer = [], [], lambda handler, body: None

    @property
    def ids(self):
        return {span.span_id.hex() for span in self.spans}

    def script(self, *answers):
        remaining = iter(answers)
        self.answer = lambda handler, body: next(remaining, None)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        with suppress(OSError):
            super().handle()

    def do_POST(self):
        size = int(self.headers["content-length"])
        if len(body := self.rfile.read(size)) < size:
            return
        body = gzip.decompress(body) if self.headers["content-encoding"] == "gzip" else body
        self.server.headers.append(self.headers)
        if (answer := self.server.answer(self, body)) is None:
            self.server.spans += spans_in(ExportTraceServiceRequest.FromString(body))
        if answer != "hang up":
            status, headers, content = answer or (200, {}, b"")
            self.send_response(status)
            for name, value in (headers | {"content-length": len(content)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass


def exported(trace="last"):
    """The spans of `export --format otel`, each with its attributes as a dict under "with"."""
    request = json.loads(cli("export", trace, "--format", "otel").stdout)
    conforms(request, "otlp-traces-json")
    return [
        span | {"with": _plain(span), "resource": _plain(each["resource"])}
        for each in request["resourceSpans"]
        for span in each["scopeSpans"][0]["spans"]
    ]


def _plain(owner):
    pairs = ((each["key"], *each["value"].items()) for each in owner["attributes"])
    return {key: int(value) if kind == "intValue" else value for key, (kind, value) in pairs}
