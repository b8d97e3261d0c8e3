"""The leak scan: a redaction policy's words and the scanner, over each kind of artifact."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from wakelog.audit import words
from wakelog.audit.diagnostics import Diagnostics
from wakelog.audit.scanner import Match, ScanFailed, Scanner
from wakelog.model.jsontext import JsonObject

# In source code `token=token` is no leak, so the scanner gets only what speaks for itself.
_PART_OF_A_SOURCE = re.compile(
    r"-----BEGIN [^-]*-----[^-]{16,}|\b\w{1,32}://[\w.-]*:[\w.%-]+@[\w.-]+|[\w.+/-]{16,}"
)
_TOLERATED_IN_A_SOURCE = ("iban", "card", "phone")


class LeakScan:
    def __init__(self, policy: str, scanner: Scanner, diagnostics: Diagnostics) -> None:
        self._words = words.Words(policy)
        self._scanner = scanner
        self._diagnostics = diagnostics
        self.complete = True

    def events(self, text: bytes, events: list[JsonObject]) -> None:
        """`text` is the events as JSON Lines."""
        if self._words.may_be_in(text):
            for line, event in zip(text.splitlines(), events, strict=True):
                if self._words.may_be_in(line):
                    is_answer = event["kind"] == words.ANSWERED
                    self._refuse_words(event, "trace", event["event_id"], is_answer)
        with self._failing_closed("trace"):
            for match in self._scanner.in_events(events):
                self._report(match, "trace", events[match.position]["event_id"])

    def document(self, value: Any, artifact: str) -> None:
        """A header, an AIR or a manifest. These declare: `"secrets": ["NAME"]` holds no secret."""
        self._refuse_words(value, artifact)
        with self._failing_closed(artifact):
            for match in self._scanner.in_values(list(_leaves(value, "item"))):
                self._report(match, artifact)

    def source(self, text: str) -> None:
        self._refuse_words(text, "source")
        parts = [{"text": part} for part in _PART_OF_A_SOURCE.findall(text)]
        with self._failing_closed("source"):
            for match in self._scanner.in_values(parts):
                if match.rule not in _TOLERATED_IN_A_SOURCE:
                    self._report(match._replace(field=""), "source")

    def shareable(self, value: Any) -> Any:
        """For what a report repeats of its input: ids, keys, a manifest. They may be the leak."""
        try:
            return _without_phrases(self._scanner.scrubbed({"item": value})["item"])
        except ScanFailed:
            return "[redacted]"

    def listed(self) -> list[JsonObject]:
        """The diagnostics, fit to be shown."""
        return [
            each | {key: self.shareable(each[key]) for key in ("field", "event_id") if key in each}
            for each in self._diagnostics.listed()
        ]

    def _refuse_words(
        self, value: Any, artifact: str, event_id: str | None = None, is_answer: bool = False
    ) -> None:
        for code, message, key in self._words.refusals(value, is_answer=is_answer):
            self._diagnostics.add(code, message, artifact, field=key, event_id=event_id)

    def _report(self, match: Match, artifact: str, event_id: str | None = None) -> None:
        code = words.HOST_PATH_LEAK if match.rule == "home_path" else words.SECRET_LEAK
        message = f"{f'the rule {match.rule}' if match.rule else 'a policy'} would redact this"
        self._diagnostics.add(code, message, artifact, field=match.field, event_id=event_id)

    @contextmanager
    def _failing_closed(self, artifact: str) -> Iterator[None]:
        try:
            yield
        except ScanFailed:
            self.complete = False
            self._diagnostics.add("TraceAuditScanFailed", "a policy raised an error", artifact)


def _leaves(value: Any, key: str) -> Iterator[JsonObject]:
    """Each scalar under its own key alone, and each other key by itself."""
    if not isinstance(value, dict | list):
        yield {key: value}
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
