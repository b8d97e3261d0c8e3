"""A span processor that records instrumented code. It only observes, and gates nothing."""

import logging
import threading
from contextlib import suppress
from dataclasses import dataclass, field

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.trace import StatusCode

import wakelog
from wakelog.plugin import running_target
from wakelog.plugin.receiving import RECORDED, ObservedSpan, add_event, observed_span

_MAX_SPANS_HELD = 10_000
_MAX_SECONDS_HELD = 5.0

_log = logging.getLogger("wakelog")


@dataclass
class _Trace:
    open_count: int = 0
    ended: list[ObservedSpan] = field(default_factory=list)


def _is_news(span: ObservedSpan) -> bool:
    """Tell whether this is a call of a tool, a model or an agent that no gate has recorded."""
    return span.kind != "function" and not span.is_duplicate


class JournalProcessor(SpanProcessor):
    """Records a trace as a run once none of its spans is open in this process.

    A call that has ended waits only a few seconds for that, so a crash cannot lose a long trace.
    With `capture`, the spans' attributes are kept.
    """

    def __init__(self, pipeline: wakelog.Pipeline | None = None, *, capture: bool = False) -> None:
        self._pipeline, self._capture = pipeline or wakelog.Pipeline(), capture
        self._traces: dict[int, _Trace] = {}
        self._held = 0
        self._lock = threading.RLock()
        self._timer: threading.Timer | None = None

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if (kind := (running_target() or "").partition(":")[0]) in ("tool", "model", "agent"):
            span.set_attribute(RECORDED, kind)
        with self._lock:
            self._traces.setdefault(span.context.trace_id, _Trace()).open_count += 1

    def on_end(self, span: ReadableSpan) -> None:
        own, parent = span.context, span.parent
        attributes = dict(span.attributes or {})
        for event in span.events:
            add_event(attributes, event.name, event.attributes or {})
        observed = observed_span(
            (
                f"{own.trace_id:032x}",
                f"{own.span_id:016x}",
                f"{parent.span_id:016x}" if parent else "",
            ),
            (span.start_time or 0, span.end_time or 0),
            span.name,
            attributes,
            service=span.resource.attributes.get("service.name"),
            failed=span.status.status_code is StatusCode.ERROR,
            capture=self._capture,
        )
        with self._lock:
            trace = self._traces.setdefault(own.trace_id, _Trace(1))
            trace.ended.append(observed)
            trace.open_count -= 1
            self._held += 1
            if not trace.open_count:
                self._record(self._traces.pop(own.trace_id))
            elif _is_news(observed) and not (self._timer and self._timer.is_alive()):
                self._timer = threading.Timer(_MAX_SECONDS_HELD, self._record_waiting_calls)
                self._timer.daemon = True
                with suppress(RuntimeError):  # The interpreter is shutting down.
                    self._timer.start()
            if self._held >= _MAX_SPANS_HELD:
                self.force_flush()

    def _record_waiting_calls(self) -> None:
        with self._lock:
            self._timer = None
            for trace in list(self._traces.values()):
                if any(map(_is_news, trace.ended)):
                    self._record(trace)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        with self._lock:
            return all([self._record(trace) for trace in list(self._traces.values())])  # noqa: C419

    def shutdown(self) -> None:
        if timer := self._timer:
            timer.cancel()
        self.force_flush()
        self._pipeline.close()

    def _record(self, trace: _Trace) -> bool:
        spans, trace.ended = trace.ended, []
        self._held -= len(spans)
        is_known = any(span.is_duplicate for span in spans)
        if not spans or (is_known and all(span.kind == "function" for span in spans)):
            return True
        try:
            self._pipeline.import_spans(spans)
        except wakelog.WakelogError as error:
            _log.warning("%d observed spans were not recorded: %s", len(spans), error)
            return False
        return True
