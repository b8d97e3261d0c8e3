"""Picks the few events of a segment that policies need to see, without scanning what repeats."""

import re
from collections.abc import Iterable

from wakelog.format import trace
from wakelog.format.groups import Columns, EventGroup, Site, text_of
from wakelog.format.jsontext import JsonObject
from wakelog.redaction.pattern_set import PatternSet

_MAX_REMEMBERED_BYTES = 1024 * 1024
_BLANKS: JsonObject = {
    "event_id": "-",
    "run_id": "-",
    "air_ref": {},
    "payload": {
        "call_started_event_id": "-",
        "trace_context": {"span_id": "span:", "target_ref": "-"},
    },
}


class Sieve:
    """Most of an event is its site, which repeats, and ids, which are the run's id and counters.

    So the hints run over the rest alone. A site that they match is suspect until one of its events
    has passed the policies. The first event of each group stands for the ids.
    """

    def __init__(self, run: JsonObject) -> None:
        events, spans = (re.escape(trace.id_prefix(kind, run)) for kind in ("event", "span"))
        self._regular_id = re.compile(rf"(?:{events}|{spans})[0-9]{{1,10}}(?::[0-9]{{1,10}})?")
        self._hints: tuple[PatternSet, ...] = ()
        self._harmless: set[Site] = set()
        self._settled: set[int] = set()  # The last suspects that are so only for their data.
        self._remembered_bytes = 0

    def suspects(self, group: EventGroup, *hints: PatternSet) -> list[int]:
        """Return the positions of the events that may hold something that `hints` look for."""
        columns = group.columns
        self._settled = set()
        if not (columns and group.is_regular and self._has_regular_links(columns)):
            return sorted(_lines_in(group.text, hints))
        if hints != self._hints:
            self._hints, self._harmless, self._remembered_bytes = hints, set(), 0
        positions = {0, *_lines_in(columns.data, hints)}
        new = list(columns.distinct_sites - self._harmless)
        hinted = {new[number] for number in _lines_in(b"".join(map(text_of, new)), hints)}
        self._remember(set(new) - hinted)
        if hinted:
            positions.update(n for n, site in enumerate(columns.sites) if site in hinted)
        self._settled = {n for n in positions if n and columns.sites[n] not in hinted}
        return sorted(positions)

    def masked(self, position: int, event: JsonObject) -> JsonObject:
        """Return one of the last suspects, with blanks for the parts that are known to be harmless.

        Hints match one run id in ten, and policies would go through each id that is made from it.
        """
        if position not in self._settled:
            return event
        return _with_parts(event, _BLANKS)

    def clear(self, group: EventGroup, positions: Iterable[int]) -> None:
        """Take note that nothing was found in these events, and so nothing in their sites."""
        if group.columns:
            self._remember({group.columns.sites[each] for each in positions} - self._harmless)

    def _has_regular_links(self, columns: Columns) -> bool:
        return all(map(self._regular_id.fullmatch, columns.ids))

    def _remember(self, sites: set[Site]) -> None:
        self._harmless |= sites
        self._remembered_bytes += sum(len(str(site)) for site in sites)
        if self._remembered_bytes > _MAX_REMEMBERED_BYTES:
            self._harmless, self._remembered_bytes = set(), 0


def unmasked(scrubbed: JsonObject, original: JsonObject, masked: JsonObject) -> JsonObject:
    """Undo `Sieve.masked` in an event that policies have changed."""
    return scrubbed if masked is original else _with_parts(scrubbed, original)


def _with_parts(event: JsonObject, source: JsonObject) -> JsonObject:
    """Return `event` with the values of `source` in those of the `_BLANKS` that it has."""
    result = event | {key: source[key] for key in _BLANKS if key in event and key != "payload"}
    if payload := event.get("payload"):
        links = {key: source["payload"][key] for key in _BLANKS["payload"] if key in payload}
        result["payload"] = payload | links
    return result


def _lines_in(text: bytes, hints: Iterable[PatternSet]) -> set[int]:
    return {number for each in hints for number in each.lines_in(text)}
