"""Joins the application's OpenTelemetry context, if it has one. No provider is ever set."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from wakelog.format import trace
from wakelog.format.jsontext import JsonObject
from wakelog.format.span_ids import RECORDED, span_id_of, trace_id_of
from wakelog.runtime.calls import Call
from wakelog.runtime.run_state import RunState

# Only these keys of the application's resource are kept. Others may hold a command line or a path.
_RESOURCE_KEYS = ("service.", "deployment.", "host.name", "k8s.", "cloud.", "container.", "faas.")


def start_facts(run: RunState, service: str, traceparent: str | None) -> JsonObject:
    """Return what a run's start keeps for its spans. An active span goes before `traceparent`."""
    resource, parent = {"service.name": service}, None
    scrub, first = run.scrub_name, run.history.first_start
    if traceparent:
        _, trace_id, span_id, _ = traceparent.split("-")
        parent = {"trace_id": trace_id, "span_id": span_id}
    if api := _api():
        known = getattr(getattr(api.get_tracer_provider(), "resource", None), "attributes", {})
        resource |= {
            key: str(value)
            for key, value in known.items()
            if key.startswith(_RESOURCE_KEYS) and not str(value).startswith("unknown_service")
        }
        if (active := api.get_current_span().get_span_context()).is_valid:
            parent = {"trace_id": f"{active.trace_id:032x}", "span_id": f"{active.span_id:016x}"}
    variables = os.environ.get("OTEL_RESOURCE_ATTRIBUTES"), os.environ.get("OTEL_SERVICE_NAME")
    pairs = (scrub(f"{k}={v}").partition("=") for k, v in (resource | _given(*variables)).items())
    facts: JsonObject = {"resource": {key: value for key, _, value in pairs}}
    joined = parent if first is None else first.otel  # A resumed run stays in its first trace.
    if joined_id := (joined or {}).get("trace_id"):
        facts["trace_id"] = joined_id
    return facts | ({"parent": parent} if parent else {})


def traceparent_of(run: RunState) -> str:
    """Return the W3C header that names the span of this segment of the run."""
    first_event = (
        f"{trace.id_prefix('event', run.buffer.header)}{run.buffer.segment.start_index + 1}"
    )
    trace_id = run.otel.get("trace_id") or trace_id_of(run.id).hex()
    return f"00-{trace_id}-{span_id_of(run.id, first_event).hex()}-01"


def enter_span_of(call: Call) -> Callable[[], object] | None:
    """Make the span of a numbered call the current one. Return a function that undoes that."""
    if (api := _api()) is None:
        return None
    context = sys.modules["opentelemetry.context"]  # The API has loaded it.
    mark_recorded(call)
    run = call.run
    trace_id = int(run.otel.get("trace_id") or trace_id_of(run.id).hex(), 16)
    flags, state = api.TraceFlags(api.TraceFlags.SAMPLED), None
    if (active := api.get_current_span().get_span_context()).is_valid:  # Its sampling goes on.
        flags, state = active.trace_flags, active.trace_state
    span_id = int.from_bytes(span_id_of(run.id, call.event_id))
    own = api.SpanContext(trace_id, span_id, False, flags, state)
    outer = context.get_current()
    context.attach(api.set_span_in_context(api.NonRecordingSpan(own)))
    return functools.partial(context.attach, outer)  # A token would not survive a change of task.


def mark_recorded(call: Call) -> None:
    """Mark a framework's own span around this call, so that it is not recorded a second time."""
    if api := _api():
        api.get_current_span().set_attribute(RECORDED, call.target.ref.partition(":")[0])


def _api() -> Any:
    """Return OpenTelemetry's API if the application has loaded it. Only then can it have a span."""
    module = sys.modules.get("opentelemetry.trace")
    return module if hasattr(module, "get_tracer_provider") else None


def _given(attributes: str | None, service: str | None) -> dict[str, str]:
    pairs = (each.partition("=") for each in (attributes or "").split(","))
    given = {key.strip(): unquote(value.strip()) for key, equals, value in pairs if equals}
    return given | ({"service.name": service} if service else {})
