"""The calls of a run that arrived from another tracer in several parts."""

from collections.abc import Sequence

from wakelog.format.documents import Trace
from wakelog.journal import rows
from wakelog.journal.reader import StoredDocument
from wakelog.journal.store import Store, StoredSegment
from wakelog.views import observed
from wakelog.views.call_rows import RowFold
from wakelog.views.partial_decode import partial_decoder
from wakelog.views.prices import Prices

_decode_span_ids = partial_decoder(["source_span_id"], is_linked=True)


def is_in_parts(run_id: str, segment_count: int) -> bool:
    return segment_count > 1 and run_id.startswith(observed.RUN_PREFIX)


def awaits_root(store: Store, segments: Sequence[StoredSegment]) -> bool:
    """Tell whether an observed run lacks the span that will give it its name and its labels."""
    last = segments[-1]
    if last.state != "stopped":
        return False
    *_, (_, text) = StoredDocument(store, last).rows(last.end_index - 1)
    return bool(rows.last_event(text)["payload"]["reason"] == observed.ROOT_PENDING)


def joined_fold(trace: Trace, prices: Prices, run: int = 0) -> RowFold | None:
    """Return a fold that has taken the whole run, or None if the run is not one in parts.

    Spans arrive before their parents, so only the whole run shows a call's agent and where an
    exception arose. Each row keeps the place that its call has in the journal.
    """
    if (whole := observed.joined(trace)) is trace:
        return None
    stored: dict[str, tuple[int, int]] = {}
    for number, document in enumerate(trace.segments):
        own = document.stored.segment.number if isinstance(document, StoredDocument) else number
        for event in (each for text in document.chunks() for each in _decode_span_ids(text)):
            if span_id := event.get("payload", {}).get("source_span_id"):
                stored[span_id] = own, event["sequence_index"]
    (document,) = whole.segments
    events, fold = list(document.events()), RowFold(document.header, prices, key=(run, 0))
    fold.add(events)

    def place_of(position: int) -> tuple[int, int]:
        return stored[events[position]["payload"]["source_span_id"]]

    for row in fold.ended:
        row.segment, row.position = place_of(row.position)
        row.parent = None if row.parent is None else place_of(row.parent)[1]
    return fold
