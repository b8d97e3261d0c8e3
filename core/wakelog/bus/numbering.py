"""The number stage: gives each draft its index and its place among the calls, and writes it out.

An event is its text. Most of that text is the same for every event of one site or one span, so
it is joined from pieces that were each encoded once. That costs half as much as encoding events.
"""

from collections.abc import Sequence

from wakelog.bus.buffer import Buffer
from wakelog.bus.drafts import Call, Draft
from wakelog.bus.sites import Sites, piece
from wakelog.model.trace import timestamp

_END_OF_EVENT = "}}\n"


def number(drafts: Sequence[Draft], data: bytes, buffer: Buffer, sites: Sites) -> tuple[bytes, int]:
    """The events as JSON Lines, and their count.

    `data` has a line, a JSON object that is not empty, for each draft that has user data.
    """
    pieces: list[str] = []
    user_data = iter(data[1:-2].decode("latin-1").split("}\n{"))
    before_id = f'{{"event_id":"{buffer.event_prefix}'
    before_index = f'","run_id":"{buffer.run_id}","sequence_index":'
    before_link = f'"call_started_event_id":"{buffer.event_prefix}'
    count = buffer.next_index
    ordinal, when = f"{count}", ""
    millisecond_start = millisecond_end = 0
    for draft in drafts:
        kind, call, at = draft.kind, draft.call, draft.at
        count += 1
        index, ordinal = ordinal, f"{count}"
        if not millisecond_start <= at < millisecond_end:
            when = f',"observed_at":"{timestamp(at // 1_000_000)}","kind":"'
            millisecond_start = at - at % 1_000_000
            millisecond_end = millisecond_start + 1_000_000

        span = call.parent  # Events about a call belong to its caller's span.
        if kind == "call_started" and span is not None:
            site = call.site = sites.of_call(span.target, call.target, span.agent)
            call.ordinal = ordinal
            pieces += (before_id, ordinal, before_index, index, when, kind, site)
        elif (kind == "call_completed" or kind == "failure_detected") and span is not None:
            duration = f'","duration_us":{(at - call.started_at) // 1000},'
            pieces += (before_id, ordinal, before_index, index, when, kind, call.site)
            pieces += (before_link, call.ordinal, duration)
        else:
            span, site = call, sites.inside(kind, call.target, draft.source, call.agent)
            pieces += (before_id, ordinal, before_index, index, when, kind, site)

        if draft.facts:
            pieces += (piece(draft.facts), ",")
        if draft.data is not None:
            pieces += (next(user_data), ",")
        if span is call and kind in ("run_started", "run_completed"):
            pieces[-1] = _END_OF_EVENT  # In place of a comma: these have no context.
            if kind == "run_completed":  # What a stray thread drafts later has no place.
                break
        else:
            pieces.append(span.context or _context(span, buffer, sites))
    return "".join(pieces).encode("latin-1"), count - buffer.next_index


def _context(call: Call, buffer: Buffer, sites: Sites) -> str:
    """The rest of an event. A span's counter is that of its `call_started`; the run's is 1."""
    span, parent = buffer.span_prefix, call.parent
    if parent is None:
        names = sites.of_span(call.target, None)
        call.context = f'"trace_context":{{"span_id":"{span}1",{names}}}{_END_OF_EVENT}'
    else:
        call.context = (
            f'"trace_context":{{"span_id":"{span}{call.ordinal}",'
            f'"parent_span_id":"{span}{parent.ordinal}",'
            f'"call_event_id":"{buffer.event_prefix}{call.ordinal}",'
            f"{sites.of_span(call.target, parent.agent)}}}{_END_OF_EVENT}"
        )
    return call.context
