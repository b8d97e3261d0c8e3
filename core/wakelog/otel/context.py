"""Joins the application's OpenTelemetry context, if it has one. Never sets a provider."""

import functools
import hashlib
import os
import sys
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from wakelog.bus.drafts import Call
from wakelog.model import trace
from wakelog.model.jsontext import JsonObject

# On another tracer's span: the kind of call that Wakelog has recorded in its place.
RECORDED = "wakelog.recorded"

# Of the application's resource. The rest may hold a command line or a path.
_RESOURCE_KEYS = ("service.", "deployment.", "host.name", "k8s.", "cloud.", "container.", "faas.")


def trace_id_of(run_id: str) -> bytes:
    """Ids are derived as Touba derives them."""
    return hashlib.sha256(f"touba-trace:{run_id}".encode(errors="replace")).digest()[:16]


def span_id_of(run_id: str, event_id: str) -> bytes:
    return hashlib.sha256(f"touba-span:{run_id}:{event_id}".encode(errors="replace")).digest()[:8]


def start_facts(service: str, scrub: Callable[[str], str], first: JsonObject | None) -> JsonObject:
    """What `run_started` keeps for its spans. `first` is that of the run's first segment."""
    resource, parent = {"service.name": service}, None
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
    if trace_id := (parent or {}).get("trace_id") if first is None else first.get("trace_id"):
        facts["trace_id"] = trace_id
    return facts | ({"parent": parent} if parent else {})


def enter_span_of(call: Call) -> Callable[[], object] | None:
    """Make the span of a numbered call the current one. Returns what undoes that."""
    if (api := _api()) is None:
        return None
    from opentelemetry import context

    mark_recorded(call)
    run_id, event_id = call.run.id, trace.id_prefix("event", call.buffer.run) + call.ordinal
    trace_id = int(call.run.otel.get("trace_id") or trace_id_of(run_id).hex(), 16)
    flags, state = api.TraceFlags(api.TraceFlags.SAMPLED), None
    if (active := api.get_current_span().get_span_context()).is_valid:  # Its sampling goes on.
        flags, state = active.trace_flags, active.trace_state
    span_id = int.from_bytes(span_id_of(run_id, event_id))
    own = api.SpanContext(trace_id, span_id, False, flags, state)
    outer = context.get_current()
    context.attach(api.set_span_in_context(api.NonRecordingSpan(own)))
    return functools.partial(context.attach, outer)  # A token would not survive a change of task.


def mark_recorded(call: Call) -> None:
    """So that a framework's own span around this call does not record it a second time."""
    if api := _api():
        api.get_current_span().set_attribute(RECORDED, call.target.ref.partition(":")[0])


def _api() -> Any:
    """None unless the application has loaded it: only then can a span be active."""
    module = sys.modules.get("opentelemetry.trace")
    return module if hasattr(module, "get_tracer_provider") else None


def _given(attributes: str | None, service: str | None) -> dict[str, str]:
    pairs = (each.partition("=") for each in (attributes or "").split(","))
    given = {key.strip(): unquote(value.strip()) for key, equals, value in pairs if equals}
    return given | ({"service.name": service} if service else {})
