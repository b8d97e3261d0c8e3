"""The recorder's own policies, used as a detector: whatever they would change is a leak."""

import functools
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from wakelog.base.errors import InvalidTrace
from wakelog.base.suspension import recording_suspended
from wakelog.config import pinning
from wakelog.config.settings import Settings
from wakelog.format import kinds
from wakelog.format.groups import EventGroup
from wakelog.format.jsontext import JsonObject
from wakelog.format.values import FAILURE_KEY, Pseudonyms
from wakelog.redaction.pattern_set import PatternSet
from wakelog.redaction.policies import PolicyFailed
from wakelog.redaction.scrubber import Scrubber
from wakelog.redaction.sieve import Sieve

_RULE = re.compile(r"\[redacted:([a-z0-9_]+)")
_pattern_set = functools.lru_cache(maxsize=4)(PatternSet)
_USERS_KEYS = ("arguments", "result", "metadata", "evidence", "subject", "attributes", "message")


class ScanFailed(Exception):
    """A policy raised an error, so nothing is known about the values that it was given."""


class Match(NamedTuple):
    position: int  # The value's position in the list that was scanned.
    field: str
    rule: str | None  # Only the `default` policy is sure to name its rule.


class Scanner:
    """Finds leaks with the `default` policy, and with any that a pin or the settings add."""

    def __init__(self, settings: Settings) -> None:
        plugins, _ = pinning.load_policies(settings)
        self._default = Scrubber(plugins[:1])
        self._all = Scrubber(plugins) if plugins[1:] else self._default
        self._pseudonyms = Pseudonyms(os.urandom(32), "audit")

    def suspects(self, group: EventGroup, sieve: Sieve, *hints: str) -> Sequence[int]:
        """Return the positions of the events that a policy may change or a hint may match."""
        if self._all is not self._default:  # An added policy may change any name.
            return range(group.count)
        return sieve.suspects(group, self._default.hints(), _pattern_set(hints))

    def in_payloads(self, payloads: list[JsonObject]) -> Iterator[Match]:
        """Yield the matches in payloads.

        As in the recorder, policies other than `default` see only the user's part, and names.
        """
        yield from _matches(payloads, self._imported(self._default, payloads))
        if self._all is not self._default:
            parts = [{key: each[key] for key in _USERS_KEYS if key in each} for each in payloads]
            yield from _matches(parts, self._imported(self._all, parts))
            try:
                yield from _matches(payloads, self._all.renaming.applied(payloads))
            except PolicyFailed:
                raise ScanFailed from None

    def in_values(self, values: list[Any]) -> Iterator[Match]:
        """Yield the matches in ids, names and declarations, which only `default` may change."""
        return _matches(values, self.scrubbed(values))

    def scrubbed(self, values: list[Any]) -> list[Any]:
        payloads = self._imported(self._default, [{"item": value} for value in values])
        return [payload["item"] for payload in payloads]

    def _imported(self, redaction: Scrubber, payloads: list[JsonObject]) -> list[JsonObject]:
        events = [
            {"event_id": "-", "kind": kinds.SCOPE_ENTERED, "payload": each} for each in payloads
        ]
        try:
            with recording_suspended():
                scrubbed = redaction.imported(events, self._pseudonyms)
        except InvalidTrace:
            raise ScanFailed from None
        if scrubbed is events:
            return payloads
        results = [event.get("payload", {}) for event in scrubbed]
        if any(
            new.get(FAILURE_KEY) != old.get(FAILURE_KEY)
            for old, new in zip(payloads, results, strict=True)
        ):
            raise ScanFailed
        return results


def _matches(values: list[Any], scrubbed: list[Any]) -> Iterator[Match]:
    for position, (old, new) in enumerate(zip(values, scrubbed, strict=True)):
        if old is not new and old != new:
            yield from (Match(position, *change) for change in _changes(old, new, ""))


def _changes(old: Any, new: Any, field: str) -> Iterator[tuple[str, str | None]]:
    """Yield the field and the rule of each difference between two values.

    A key that was changed is itself the leak, so it is left out of the field's path.
    """
    if isinstance(old, dict) and isinstance(new, dict):
        for key, member in old.items():
            if key in new:
                yield from _changes(member, new[key], joined(field, key))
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


def joined(field: str, key: str) -> str:
    return f"{field}.{key}" if field and key else field or key
