"""Scrubs drafts, names and imported traces. If a policy fails, the user's data is dropped."""

import functools
from collections.abc import Collection, Sequence

from wakelog.base.environment import raw_variables
from wakelog.base.errors import InvalidTrace
from wakelog.base.suspension import recording_suspended
from wakelog.config.loading import Plugin
from wakelog.format import jsontext
from wakelog.format.jsontext import JsonObject
from wakelog.format.snapshot import as_json
from wakelog.format.values import MAX_DATA_BYTES, Pseudonyms, fitted, well_formed
from wakelog.redaction import event_parts, reserved
from wakelog.redaction.pattern_set import PatternSet
from wakelog.redaction.policies import ESCAPE, Policy, PolicyFailed
from wakelog.redaction.renaming import Renaming

MAX_NAME_CHARACTERS = 256


class Scrubber:
    """Runs all policies in their order. The first policy is `default`."""

    def __init__(self, plugins: Sequence[Plugin]) -> None:
        self._variables = dict(raw_variables())
        self.policies = [Policy(plugin) for plugin in plugins]
        self.renaming = Renaming(self.policies)
        self._reserved = PatternSet(reserved.HINTS)
        self._any_work = PatternSet(self._all_hints())
        self.name = functools.lru_cache(maxsize=4096)(self._scrubbed_name)
        self.is_secret_name = functools.lru_cache(maxsize=4096)(self._is_secret_name)

    def _all_hints(self) -> tuple[str, ...]:
        return (*(hint for each in self.policies for hint in each.hints.patterns), *reserved.HINTS)

    def has_work(self, text: bytes) -> bool:
        """Return whether a policy's hint or a reserved word matches `text`."""
        return self.hints().matches(text)

    def hints(self) -> PatternSet:
        """Return the hints of all policies, and the reserved words.

        The hints are renewed if the environment has changed, because a program may load its secrets
        after Wakelog has started.
        """
        if raw_variables() != self._variables:
            variables = dict(raw_variables())
            for policy in self.policies:
                policy.renew_hints()
            if (hints := self._all_hints()) != self._any_work.patterns:
                self._any_work = PatternSet(hints)
            self._variables = variables
        return self._any_work

    def _is_secret_name(self, name: str) -> bool:
        """Tell whether `default` takes even a plain number for a secret under this name."""
        probe = jsontext.encode_lines([{"arguments": {well_formed(name): "1234"}}])
        if not self.has_work(probe):
            return False
        default, passed = self.policies[0], self._any_work  # Its own hints need not be compiled.
        try:
            scrubbed = default.apply(probe, lambda _: "", same_keys=False, passed=passed)
        except PolicyFailed:
            return True
        return scrubbed.endswith(b':"[redacted:secret]"}}\n')

    def are_harmless(self, names: Collection[str]) -> bool:
        """Tell whether these are a few plain names, in which no policy can have an interest."""
        is_short = sum(map(len, names)) <= MAX_NAME_CHARACTERS
        return is_short and len(self.policies) == 1 and _are_harmless(self.hints(), tuple(names))

    def decider(self, who: str | None) -> str | None:
        """Return who decided something, as given. Only a credential is removed from the text."""
        return who and self._scrubbed_name(who, "decided_by")

    def names_from(self, data: JsonObject, pseudonyms: Pseudonyms) -> JsonObject:
        """Return one event's user data as added policies will leave it, to copy names from."""
        if len(self.policies) == 1:
            return data
        text = jsontext.encode_lines([as_json(data, pseudonyms)[0]])
        with recording_suspended():
            scrubbed: JsonObject = jsontext.decode(self.recorded(text, pseudonyms))
        return scrubbed

    def _scrubbed_name(self, name: str, key: str = "name") -> str:
        """Scrub a name as an identity, which added policies see only in `wakelog_redact_name`."""
        try:
            name = self._identities([{key: well_formed(name)}])[0][key]
        except PolicyFailed:
            return "[redacted]"
        return str(reserved.conforming(name))[:MAX_NAME_CHARACTERS].strip() or "unnamed"

    def _identities(self, values: list[JsonObject]) -> list[JsonObject]:
        """Scrub identities. Their markers have no pseudonym, so a name is equal in every run."""
        text = jsontext.encode_lines(values)
        if self.has_work(text):
            scrubbed = self.policies[0].apply(text, lambda _: "", same_keys=False)
            values = values if scrubbed == text else jsontext.decode_lines(scrubbed)
        return self.renaming.applied(values)

    def recorded(self, text: bytes, pseudonyms: Pseudonyms) -> bytes:
        """Return the JSON Lines of drafts' user data, scrubbed, conforming and cut to size."""
        if not self.has_work(text):
            return text
        lines = self._redacted(text, pseudonyms).splitlines(keepends=True)
        return b"".join([self._conforming(line, pseudonyms) for line in lines])

    def content(self, text: bytes, pseudonyms: Pseudonyms) -> bytes:
        """Return lines of content, scrubbed. They enter no trace, and so need not conform."""
        hints = self.hints()
        has_work = ESCAPE in text or hints.matches(text)
        return self._redacted(text, pseudonyms) if has_work else text

    def _redacted(self, text: bytes, pseudonyms: Pseudonyms) -> bytes:
        passed = self._any_work if len(self.policies) == 1 else None
        try:
            for policy in self.policies:
                text = policy.apply(text, pseudonyms, same_keys=True, passed=passed)
        except PolicyFailed as failure:
            return jsontext.encode_lines([failure.note]) * text.count(b"\n")
        return text

    def _conforming(self, line: bytes, pseudonyms: Pseudonyms) -> bytes:
        if not (found := self._reserved.found(line)) and len(line) <= MAX_DATA_BYTES:
            return line
        has_phrases = reserved.PHRASES_HINT in found
        value = reserved.conforming(jsontext.decode(line), has_phrases=has_phrases)
        return jsontext.encode_lines([fitted(value, pseudonyms)])

    def header(self, header: JsonObject) -> JsonObject:
        """Return an imported trace's header, scrubbed, or the same header if nothing changes."""
        (scrubbed,) = self._imported_identities([header])
        if scrubbed["run"]["run_id"] != header["run"]["run_id"]:
            raise event_parts.sensitive_id("$.run.run_id")
        return scrubbed

    def imported(self, events: list[JsonObject], pseudonyms: Pseudonyms) -> list[JsonObject]:
        """Return imported events, scrubbed. An unchanged event or list comes back as itself."""
        hints = self.hints()
        if len(self.policies) > 1:
            return self._scrubbed_events(events, pseudonyms)
        positions = hints.lines_in(jsontext.encode_lines(events))
        suspects = [events[position] for position in positions]
        if not suspects or (scrubbed := self._scrubbed_events(suspects, pseudonyms)) is suspects:
            return events
        changed = dict(zip(positions, scrubbed, strict=True))
        return [changed.get(position, event) for position, event in enumerate(events)]

    def _scrubbed_events(
        self, events: list[JsonObject], pseudonyms: Pseudonyms
    ) -> list[JsonObject]:
        events = self._with_identities_scrubbed(events)
        text = jsontext.encode_lines(
            [part for event in events for part in event_parts.user_data(event)]
        )
        try:
            for policy in self.policies:
                scrubbed = policy.apply(text, pseudonyms, same_keys=False)
                if scrubbed != text:
                    events = event_parts.rebuilt(events, jsontext.decode_lines(scrubbed), policy)
                text = scrubbed
        except PolicyFailed as failure:
            return [event_parts.with_user_data(event, failure.note, {}) for event in events]
        return events

    def _with_identities_scrubbed(self, events: list[JsonObject]) -> list[JsonObject]:
        identities = [event_parts.identity_of(event) for event in events]
        if (scrubbed := self._imported_identities(identities)) is identities:
            return events
        return [
            event if old == new else event_parts.with_identity(event, new)
            for event, old, new in zip(events, identities, scrubbed, strict=True)
        ]

    def _imported_identities(self, values: list[JsonObject]) -> list[JsonObject]:
        try:
            return self._identities(values)
        except PolicyFailed:
            raise InvalidTrace.at("$", "TraceSensitiveFieldForbidden", _UNSCRUBBED) from None


@functools.lru_cache(maxsize=1024)
def _are_harmless(hints: PatternSet, names: tuple[str, ...]) -> bool:
    probe = jsontext.encode_lines([{"name": name} for name in names])
    return all(map(str.isidentifier, names)) and not hints.matches(probe)


_UNSCRUBBED = "has identities that a policy failed to scrub"
