"""Everything that a plugin may use, beside the names in `wakelog` itself."""

from wakelog.files import sync_folder
from wakelog.forking import pause_around_forks
from wakelog.journal.store import Batch, Receipt, Row, Segment, Store, StoredSegment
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
    "Batch",
    "CallFold",
    "CallNode",
    "Detail",
    "Document",
    "Hooks",
    "JsonObject",
    "Receipt",
    "Row",
    "Segment",
    "State",
    "Store",
    "StoredSegment",
    "Trace",
    "decode_lines",
    "encode",
    "encode_lines",
    "hookimpl",
    "pause_around_forks",
    "printable",
    "summary_text",
    "sync_folder",
    "timeline_text",
]
