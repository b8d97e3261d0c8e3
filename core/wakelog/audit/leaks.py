"""The leak scan: a redaction policy's words and the scanner, over each kind of artifact."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from wakelog.audit import words
from wakelog.audit.diagnostics import Diagnostics
from wakelog.audit.scanner import Match, ScanFailed, Scanner, joined
from wakelog.audit.words import Refusal
from wakelog.format import jsontext
from wakelog.format.groups import EventGroup
from wakelog.format.jsontext import JsonObject
from wakelog.format.values import FAILURE_KEY
from wakelog.redaction.sieve import Sieve

type _Search = Callable[[list[Any]], Iterator[Match]]

# In source code `token=token` is no leak, so the scanner gets only the parts that could be a
# secret without any context.
_PART_OF_A_SOURCE = re.compile(
    r"-----BEGIN [^-]*-----[^-]{16,}|\b\w{1,32}://[\w.-]*:[\w.%-]+@[\w.-]+|[\w.+/-]{16,}"
)
_TOLERATED_IN_A_SOURCE = ("iban", "card", "phone", "national_id")
# A node's id ends in `name:number`, which reads as an assignment if the name is `get_token`.
_NODE_NUMBER = re.compile(r"(graph:.*):\d{1,10}")
_MAX_TIMING_US = 10**12  # A longer number might be a card number.
_WORTH_SCREENING = 200  # For fewer events, compiling the screen takes longer than it saves.
_MAX_REMEMBERED_BYTES = 2 * 1024 * 1024


class LeakScan:
    def __init__(self, policy: str, scanner: Scanner, diagnostics: Diagnostics) -> None:
        self._words = words.Words(policy)
        self._scanner = scanner
        self._diagnostics = diagnostics
        self._clean: defaultdict[str, set[bytes]] = defaultdict(set)
        self._remembered_bytes = 0
        self._faulty: set[str | None] = set()  # The ids of this group's events that leak.
        self.complete = True

    def events(self, group: EventGroup, sieve: Sieve, run: JsonObject) -> None:
        """Scan the suspects among the next events of a segment, which has one sieve throughout."""
        positions: Sequence[int] = range(group.count)
        if group.count >= _WORTH_SCREENING:
            hints = (self._words.hint, FAILURE_KEY, words.ANSWERED)
            positions = self._scanner.suspects(group, sieve, *hints)
            if group.columns and words.ANSWERED in (kinds := group.columns.kinds):
                answers = (n for n, kind in enumerate(kinds) if kind == words.ANSWERED)
                positions = sorted({*positions, *answers})
        self._faulty.clear()
        self._scan_events(events := group.at(positions), run)
        if self.complete:
            pairs = zip(positions, events, strict=True)
            sieve.clear(group, (n for n, event in pairs if event["event_id"] not in self._faulty))

    def _scan_events(self, events: list[JsonObject], run: JsonObject) -> None:
        """With counters removed, the parts of events repeat, and each part is scanned once."""
        payloads, ids = _payloads_and_ids(events)
        places = [event.get("air_ref") for event in events]
        with self._failing_closed("trace"):
            self._scan(events, "payload", payloads, self._scanner.in_payloads)
            self._scan(events, "air_ref", places, self._in_places)
            self._scan(events, "ids", _irregular(ids, run), self._scanner.in_values)
            if with_message := [event for event in events if "message" in event]:
                messages = [{"message": event["message"]} for event in with_message]
                self._scan(with_message, "", messages, self._scanner.in_payloads)
        for event, payload in zip(events, payloads, strict=True):
            if FAILURE_KEY in payload:
                message = "a policy failed when this was recorded, so its values are missing"
                self._diagnostics.add(
                    "TraceValuesWithheld", message, event_id=event["event_id"], severity="warning"
                )
            if event["kind"] == words.ANSWERED:
                for refusal in words.answers_in(event):
                    self._report(refusal, "trace", event["event_id"])

    def document(self, value: Any, artifact: str) -> None:
        """Scan a header, an AIR or a manifest.

        These documents only declare things, so `"secrets": ["NAME"]` holds no secret.
        """
        for refusal in self._words.refusals(value):
            self._report(refusal, artifact)
        with self._failing_closed(artifact):
            for match in self._scanner.in_values(list(_leaves(value, "item"))):
                self._report(_refusal_of(match), artifact)

    def source(self, text: str) -> None:
        for refusal in self._words.refusals(text):
            self._report(refusal, "source")
        with self._failing_closed("source"):
            for match in self._scanner.in_values(_PART_OF_A_SOURCE.findall(text)):
                if match.rule not in _TOLERATED_IN_A_SOURCE:
                    self._report(_refusal_of(match), "source")

    def shareable(self, value: Any) -> Any:
        """Scrub an id, a key or a manifest that a report repeats, since it may be the leak."""
        try:
            return _without_phrases(self._scanner.scrubbed([value])[0])
        except ScanFailed:
            return "[redacted]"

    def listed(self) -> list[JsonObject]:
        """Return the diagnostics, scrubbed so that they can be shown."""
        return [
            each | {key: self.shareable(each[key]) for key in ("field", "event_id") if key in each}
            for each in self._diagnostics.listed()
        ]

    def _scan(self, events: list[JsonObject], part: str, values: list[Any], find: _Search) -> None:
        """Scan one part of the events. `values` holds that part of each event, in order."""
        lines = jsontext.encode_lines(values).splitlines()
        if self._clean[part].issuperset(lines):
            return
        fresh = dict(zip(lines, values, strict=True))
        for line in self._clean[part].intersection(fresh):
            del fresh[line]
        found = self._refusals(fresh, part, find)
        self._remember(part, fresh.keys() - found.keys())
        if not found:
            return
        for event, line in zip(events, lines, strict=True):
            for refusal in found.get(line, ()):
                self._report(refusal, "trace", event["event_id"])

    def _refusals(
        self, values: dict[bytes, Any], part: str, find: _Search
    ) -> dict[bytes, list[Refusal]]:
        lines, found = list(values), defaultdict(list)
        if self._words.may_be_in(b"\n".join(lines)):
            for line in filter(self._words.may_be_in, lines):
                for refusal in self._words.refusals(values[line]):
                    found[line].append(refusal)
        for match in find(list(values.values())):
            field = part if part == "ids" else joined(part, match.field)
            found[lines[match.position]].append(_refusal_of(match._replace(field=field)))
        return found

    def _remember(self, part: str, lines: set[bytes]) -> None:
        self._clean[part] |= lines
        self._remembered_bytes += sum(map(len, lines))
        if self._remembered_bytes > _MAX_REMEMBERED_BYTES:
            self._clean.clear()
            self._remembered_bytes = 0

    def _in_places(self, places: list[JsonObject | None]) -> Iterator[Match]:
        return self._scanner.in_values(
            [{key: _unnumbered(each) for key, each in (place or {}).items()} for place in places]
        )

    def _report(self, refusal: Refusal, artifact: str, event_id: str | None = None) -> None:
        code, message, field = refusal
        self._faulty.add(event_id)
        self._diagnostics.add(code, message, artifact, field=field, event_id=event_id)

    @contextmanager
    def _failing_closed(self, artifact: str) -> Iterator[None]:
        try:
            yield
        except ScanFailed:
            self.complete = False
            self._diagnostics.add("TraceAuditScanFailed", "a policy raised an error", artifact)


def _refusal_of(match: Match) -> Refusal:
    code = words.HOST_PATH_LEAK if match.rule == "home_path" else words.SECRET_LEAK
    finder = f"the rule {match.rule}" if match.rule else "a policy"
    return Refusal(code, f"{finder} would redact this", match.field)


def _payloads_and_ids(events: list[JsonObject]) -> tuple[list[JsonObject], list[list[Any]]]:
    """Return each payload without its links and timing, and each event's id with those links."""
    payloads, ids = [], []
    for event in events:
        payloads.append(payload := {**event.get("payload", {})})
        links = payload.pop("call_started_event_id", None), payload.pop("cancel_event_id", None)
        ids.append([event["event_id"], *links, payload.pop("trace_context", None)])
        timing = "duration_us" if "duration_us" in payload else "offset_us"
        if type(microseconds := payload.get(timing)) is int and 0 <= microseconds < _MAX_TIMING_US:
            del payload[timing]
    return payloads, ids


def _irregular(ids: list[list[Any]], run: JsonObject) -> list[Any]:
    """Return the ids with their regular parts cut out.

    Most ids consist of counters and of the header's ids, and the header is scanned separately.
    """
    own = (re.escape(jsontext.encode(run.get(key, ""))[1:-1]) for key in ("run_id", "segment_id"))
    regular = rb':%b(?::%b)?:\d{1,10}(?::\d{1,10})?"' % tuple(own)
    lines = re.sub(regular, b'"', jsontext.encode_lines(ids)).splitlines()
    distinct = {line: jsontext.decode(line) for line in set(lines)}
    return list(map(distinct.__getitem__, lines))


def _unnumbered(value: Any) -> Any:
    match = isinstance(value, str) and _NODE_NUMBER.fullmatch(value.removeprefix("node:"))
    return match[1] if match else value


def _leaves(value: Any, key: str) -> Iterator[JsonObject]:
    """Yield each scalar under its nearest key alone, and each container's key without a value."""
    if not isinstance(value, dict | list):
        yield {key: _unnumbered(value)}
        return
    yield {key: None}
    members = value.items() if isinstance(value, dict) else (("item", item) for item in value)
    for inner_key, member in members:
        yield from _leaves(member, inner_key)


def _without_phrases(value: Any) -> Any:
    if isinstance(value, dict):
        return {_without_phrases(key): _without_phrases(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_without_phrases(item) for item in value]
    return "[redacted]" if isinstance(value, str) and words.PHRASES.search(value) else value
