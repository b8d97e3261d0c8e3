"""Everything that a plugin may use, beside the names in `wakelog` itself."""

from typing import TYPE_CHECKING

from wakelog.lazy import on_demand

if TYPE_CHECKING:
    from wakelog.adapting.gates import Gates, ToolFailed, Tools, ToolWaits
    from wakelog.adapting.invocation import Invocation
    from wakelog.bus.drafts import recording_suspended
    from wakelog.bus.gate import Gate, linear_regex
    from wakelog.bus.marks import REDACTED, RULE_NAME, is_redacted, redacted
    from wakelog.converting import converted
    from wakelog.evidence.records import evidence_records, phase_of
    from wakelog.files import created_when_complete, sync_folder
    from wakelog.forking import pause_around_forks
    from wakelog.journal.cursors import Cursor
    from wakelog.journal.leases import take_lease
    from wakelog.journal.reader import StoredDocument
    from wakelog.journal.store import Batch, Claim, Receipt, Row, Segment, Store, StoredSegment
    from wakelog.model.fields import object_at
    from wakelog.model.jsontext import (
        JsonObject,
        canonical,
        decode_lines,
        digest,
        encode,
        encode_lines,
    )
    from wakelog.model.kinds import DETAIL_KINDS
    from wakelog.model.text import printable
    from wakelog.model.trace import State, short_name, state_after
    from wakelog.model.values import MARKER_KEY
    from wakelog.otel.context import RECORDED, span_id_of, trace_id_of
    from wakelog.otel.observed import ObservedSpan, observed_span
    from wakelog.plugin.hookspecs import Detail, Hooks, hookimpl
    from wakelog.reading.calls import CallFold, CallNode
    from wakelog.reading.diff import diff
    from wakelog.reading.lean import lean_decoder
    from wakelog.reading.summary import summary_text
    from wakelog.reading.timeline import timeline_text
    from wakelog.reading.trace import Document, Trace
    from wakelog.recording.context import running_target
    from wakelog.recording.pipeline import RunOptions
    from wakelog.recording.remote import RemoteRun, Sent
    from wakelog.recording.wrappers import isolated
else:
    __getattr__ = on_demand(
        __name__,
        {
            "adapting.gates": "Gates ToolFailed Tools ToolWaits",
            "adapting.invocation": "Invocation",
            "bus.drafts": "recording_suspended",
            "bus.gate": "Gate linear_regex",
            "bus.marks": "REDACTED RULE_NAME is_redacted redacted",
            "converting": "converted",
            "evidence.records": "phase_of evidence_records",
            "files": "created_when_complete sync_folder",
            "forking": "pause_around_forks",
            "journal.cursors": "Cursor",
            "journal.leases": "take_lease",
            "journal.reader": "StoredDocument",
            "journal.store": "Batch Claim Receipt Row Segment Store StoredSegment",
            "model.fields": "object_at",
            "model.jsontext": "JsonObject canonical decode_lines digest encode encode_lines",
            "model.kinds": "DETAIL_KINDS",
            "model.text": "printable",
            "model.trace": "State short_name state_after",
            "model.values": "MARKER_KEY",
            "otel.context": "RECORDED span_id_of trace_id_of",
            "otel.observed": "ObservedSpan observed_span",
            "plugin.hookspecs": "Detail Hooks hookimpl",
            "reading.calls": "CallFold CallNode",
            "reading.diff": "diff",
            "reading.lean": "lean_decoder",
            "reading.summary": "summary_text",
            "reading.timeline": "timeline_text",
            "reading.trace": "Document Trace",
            "recording.context": "running_target",
            "recording.pipeline": "RunOptions",
            "recording.remote": "RemoteRun Sent",
            "recording.wrappers": "isolated",
        },
    )

__all__ = [
    "DETAIL_KINDS",
    "MARKER_KEY",
    "RECORDED",
    "REDACTED",
    "RULE_NAME",
    "Batch",
    "CallFold",
    "CallNode",
    "Claim",
    "Cursor",
    "Detail",
    "Document",
    "Gate",
    "Gates",
    "Hooks",
    "Invocation",
    "JsonObject",
    "ObservedSpan",
    "Receipt",
    "RemoteRun",
    "Row",
    "RunOptions",
    "Segment",
    "Sent",
    "State",
    "Store",
    "StoredDocument",
    "StoredSegment",
    "ToolFailed",
    "ToolWaits",
    "Tools",
    "Trace",
    "canonical",
    "converted",
    "created_when_complete",
    "decode_lines",
    "diff",
    "digest",
    "encode",
    "encode_lines",
    "evidence_records",
    "hookimpl",
    "is_redacted",
    "isolated",
    "lean_decoder",
    "linear_regex",
    "object_at",
    "observed_span",
    "pause_around_forks",
    "phase_of",
    "printable",
    "recording_suspended",
    "redacted",
    "running_target",
    "short_name",
    "span_id_of",
    "state_after",
    "summary_text",
    "sync_folder",
    "take_lease",
    "timeline_text",
    "trace_id_of",
]
