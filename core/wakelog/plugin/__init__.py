"""Everything that a plugin may use, beside the names in `wakelog` itself."""

from wakelog.bus.gate import Gate, linear_regex
from wakelog.bus.marks import REDACTED, RULE_NAME, is_redacted, redacted
from wakelog.evidence.records import records as evidence_records
from wakelog.files import created_when_complete, sync_folder
from wakelog.forking import pause_around_forks
from wakelog.journal.cursors import Cursor
from wakelog.journal.store import Batch, Claim, Receipt, Row, Segment, Store, StoredSegment
from wakelog.model.jsontext import JsonObject, decode_lines, encode, encode_lines
from wakelog.model.text import printable
from wakelog.model.trace import State
from wakelog.model.values import MARKER_KEY
from wakelog.plugin.hookspecs import Detail, Hooks, hookimpl
from wakelog.reading.calls import CallFold, CallNode
from wakelog.reading.summary import summary_text
from wakelog.reading.timeline import timeline_text
from wakelog.reading.trace import Document, Trace

__all__ = [
    "MARKER_KEY",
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
    "Hooks",
    "JsonObject",
    "Receipt",
    "Row",
    "Segment",
    "State",
    "Store",
    "StoredSegment",
    "Trace",
    "created_when_complete",
    "decode_lines",
    "encode",
    "encode_lines",
    "evidence_records",
    "hookimpl",
    "is_redacted",
    "linear_regex",
    "pause_around_forks",
    "printable",
    "redacted",
    "summary_text",
    "sync_folder",
    "timeline_text",
]
