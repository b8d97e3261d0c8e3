"""The recorder's own policies, used as a detector: whatever they would change is a leak."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from wakelog.bus.drafts import recording_suspended
from wakelog.bus.policies import Policy, PolicyFailed
from wakelog.bus.redaction import Redaction
from wakelog.model import jsontext
from wakelog.model.jsontext import JsonObject
from wakelog.model.values import Pseudonyms
from wakelog.plugin import loading
from wakelog.settings import Settings

_RULE = re.compile(r"\[redacted:([a-z0-9_]+)")
# A node's id ends in `name:number`, which reads as an assignment if the name is `get_token`.
_NODE_NUMBER = re.compile(rb'(graph:[^"\\]*):\d+"')


class ScanFailed(Exception):
    """A policy raised, so nothing is known about what it was given."""


class Match(NamedTuple):
    position: int  # Of the value or the event, in the list that was scanned.
    field: str
    rule: str | None  # Only `default` is sure to name one.


class Scanner:
    """`default`, and the policies that the settings add."""

    def __init__(self, settings: Settings) -> None:
        chosen = loading.chosen(settings, "policies")
        plugins = [loading.load("policies", each, settings) for each in chosen]
        self._default = Policy(plugins[0])
        self._all = Redaction(plugins) if plugins[1:] else None
        self._pseudonyms = Pseudonyms(os.urandom(32), "audit")

    def in_events(self, events: list[JsonObject]) -> Iterator[Match]:
        """`default` sees ids and links too. Added policies see what they would on import."""
        payloads = [event.get("payload", {}) for event in events]
        for match in self.in_values(payloads):
            yield match._replace(field=_joined("payload", match.field))
        yield from self.in_values([_rest(event) for event in events])
        if self._all is not None:
            events = jsontext.decode_lines(_without_node_numbers(events))
            with recording_suspended():
                scrubbed = self._all.imported(events, self._pseudonyms)
            for position, (old, new) in enumerate(zip(events, scrubbed, strict=True)):
                if old is not new:
                    if _failure_in(new) != _failure_in(old):
                        raise ScanFailed
                    yield from (Match(position, *each) for each in _changes(old, new, ""))

    def in_values(self, values: list[JsonObject]) -> Iterator[Match]:
        """What `default` finds."""
        text = _without_node_numbers(values)
        if (scrubbed := self._scrubbed(text)) != text:
            pairs = zip(text.splitlines(), scrubbed.splitlines(), strict=True)
            for position, lines in enumerate(pairs):
                if lines[0] != lines[1]:
                    old, new = map(jsontext.decode, lines)
                    yield from (Match(position, *each) for each in _changes(old, new, ""))

    def scrubbed(self, value: JsonObject) -> JsonObject:
        result: JsonObject = jsontext.decode(self._scrubbed(jsontext.encode_lines([value])))
        return result

    def _scrubbed(self, text: bytes) -> bytes:
        try:
            with recording_suspended():
                return self._default.apply(text, self._pseudonyms, same_keys=False)
        except PolicyFailed:
            raise ScanFailed from None


def _rest(event: JsonObject) -> JsonObject:
    return {key: event[key] for key in ("event_id", "air_ref", "message") if key in event}


def _without_node_numbers(values: list[JsonObject]) -> bytes:
    return _NODE_NUMBER.sub(rb'\1"', jsontext.encode_lines(values))


def _failure_in(event: JsonObject) -> Any:
    return event.get("payload", {}).get("redaction_failed")


def _changes(old: Any, new: Any, field: str) -> Iterator[tuple[str, str | None]]:
    """Where two values differ. A key that was changed is the leak, so it is left out of a path."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, member in old.items():
            if key in new:
                yield from _changes(member, new[key], _joined(field, key))
            else:
                yield field, _new_rule(list(old), list(new))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _changes(*pair, f"{field}[{index}]")
    elif old != new:
        yield field, _new_rule(old, new)


def _new_rule(old: Any, new: Any) -> str | None:
    before, after = (Counter(_RULE.findall(str(each))) for each in (old, new))
    return next(iter(after - before), None)


def _joined(field: str, key: str) -> str:
    return f"{field}.{key}" if field and key else field or key
