"""The number stage: gives each draft its index and its place among the calls, and writes it out.

An event is its text. Most of that text is the same for every event of one site or one span, so
it is joined from pieces that were each encoded once. That costs half as much as encoding events.
"""

from collections.abc import Sequence
from math import floor

from wakelog.bus.buffer import Buffer
from wakelog.bus.drafts import Call, Draft
from wakelog.bus.sites import Sites, piece
from wakelog.model.trace import timestamp

_DURATION = '","duration_us":{},'.format
_SHORT_DURATIONS = tuple(map(_DURATION, range(1000)))  # Steps are many and quick.
# How far into its millisecond a call starts. The spare ones are for the rounding of floats.
_OFFSETS = tuple(f'"offset_us":{min(each, 999)},' for each in range(1100))


def number(drafts: Sequence[Draft], data: bytes, buffer: Buffer, sites: Sites) -> tuple[bytes, int]:
    """The events as JSON Lines, and their count.

    `data` has a line, a JSON object that is not empty, for each draft that has user data.
    """
    pieces: list[str] = []
    user_data = iter(data[1:-2].decode("latin-1").split("}\n{"))
    event_prefix, of_call = buffer.event_prefix, sites.of_call
    before_id = f'{{"event_id":"{event_prefix}'
    before_index = f'","run_id":"{buffer.run_id}","sequence_index":'
    index, when = f"{buffer.next_index}", ""
    millisecond_start = millisecond_end = 0.0
    count = buffer.next_index
    for draft in drafts:
        count += 1
        ordinal = repr(count)
        kind, call, at = draft.kind, draft.call, draft.at
        if at >= millisecond_end or at < millisecond_start:
            nearest = round(at * 1000)
            millisecond = nearest if nearest / 1000 <= at else nearest - 1
            when = f',"observed_at":"{timestamp(millisecond)}","kind":"'
            millisecond_start, millisecond_end = millisecond / 1000, (millisecond + 1) / 1000

        span = call.parent  # Events about a call belong to its caller's span.
        if kind == "call_started" and span is not None:
            site = call.site = of_call(span.target, call.target, span.agent)
            call.ordinal = ordinal
            offset = _OFFSETS[floor((at - millisecond_start) * 1e6)]
            pieces += (before_id, ordinal, before_index, index, when, site.started, offset)
        elif (kind == "call_completed" or kind == "failure_detected") and span is not None:
            ended = call.site.completed if kind == "call_completed" else call.site.failed
            spent = floor((at - call.started_at) * 1e6)
            duration = _SHORT_DURATIONS[spent] if 0 <= spent < 1000 else _DURATION(max(spent, 0))
            pieces += (before_id, ordinal, before_index, index, when, ended,
                       event_prefix, call.ordinal, duration)  # fmt: skip
        else:
            span, inside = call, sites.inside(kind, call.target, draft.source, call.agent)
            pieces += (before_id, ordinal, before_index, index, when, inside)
            if kind == "run_started":
                pieces.append(_OFFSETS[floor((at - millisecond_start) * 1e6)])
        index = ordinal

        if draft.facts:
            pieces += (piece(draft.facts), ",")
        if span is call and kind in ("run_started", "run_completed"):
            if draft.data is not None:
                pieces += (next(user_data), ",")
            pieces[-1] = "}}\n"  # In place of a comma: these have no context.
            if kind == "run_completed":  # What a stray thread drafts later has no place.
                break
        elif draft.data is not None:
            pieces += (next(user_data), ",", span.context or _context(span, buffer, sites))
        else:
            pieces.append(span.context or _context(span, buffer, sites))
    return "".join(pieces).encode("latin-1"), count - buffer.next_index


def _context(call: Call, buffer: Buffer, sites: Sites) -> str:
    """The rest of an event. A span's counter is that of its `call_started`; the run's is 1."""
    span, parent = buffer.span_prefix, call.parent
    if parent is None:
        context = f'"trace_context":{{"span_id":"{span}1{sites.of_span(call.target, None)}'
    else:
        if parent.branch and not call.branch:
            call.branch = parent.branch
        context = (
            f'{call.branch}"trace_context":{{"span_id":"{span}{call.ordinal}",'
            f'"parent_span_id":"{span}{parent.ordinal}",'
            f'"call_event_id":"{buffer.event_prefix}{call.ordinal}{call.site.span}'
        )
    call.context = context
    return context
