"""The `perfetto` exporter: a run in the Chrome trace event format."""

import itertools
from collections.abc import Iterator
from datetime import datetime
from typing import BinaryIO

from wakelog.plugin import CallFold, Document, JsonObject, Trace, encode, hookimpl


class PerfettoExporter:
    @hookimpl
    def wakelog_export(self, trace: Trace, out: BinaryIO) -> None:
        separator = b'{"traceEvents":[\n'
        for process, segment in enumerate(trace.segments, 1):
            for entry in _entries(segment):
                out.write(separator + encode({"pid": process, **entry}))
                separator = b",\n"
        out.write(b"\n]}\n")


def _entries(segment: Document) -> Iterator[JsonObject]:
    """Slices on one track must nest, so a call joins its caller's only if nothing else is there."""
    fold, now = CallFold(segment.header), 0
    stacks: dict[int, list[str]] = {}  # The open calls of each track.
    track_of: dict[str, int] = {}
    for event in segment.events():
        call, now = fold.add(event), max(now, _microseconds(event))
        if call.start is event:
            track = track_of.get(call.parent_id or "", 0)
            if not track or stacks[track][-1] != call.parent_id:
                track = next(each for each in itertools.count(1) if not stacks.get(each))
            stacks.setdefault(track_of.setdefault(call.id, track), []).append(call.id)
            kind, _, name = call.target_ref.partition(":")
            yield {"ph": "B", "ts": now, "tid": track, "cat": kind, "name": name or kind}
        if call.end is event and call.id in track_of:
            track = track_of[call.id]
            while call.id in track_of:  # What outlives its caller is cut off with it.
                ended = stacks[track].pop()
                del track_of[ended]
                outcome = call.outcome if ended == call.id else "open"
                yield {"ph": "E", "ts": now, "tid": track, "args": {"outcome": outcome}}


def _microseconds(event: JsonObject) -> int:
    if "observed_at" not in event:
        return int(event["sequence_index"]) * 1000
    return round(datetime.fromisoformat(event["observed_at"]).timestamp() * 1000) * 1000
