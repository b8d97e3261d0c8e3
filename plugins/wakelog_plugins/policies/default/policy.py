"""Replaces each match, and each value under a sensitive key, by a marker with a pseudonym."""

import functools
import re
from collections.abc import Callable
from typing import Any

import re2

from wakelog.plugin import JsonObject, hookimpl
from wakelog_plugins.policies.default import keys
from wakelog_plugins.policies.default.patterns import PATTERNS

_MARKER = re.compile(r"\[redacted:[a-z_]+(:ps_[0-9a-f]{16})?\]")
_MARKER_BYTES = re.compile(_MARKER.pattern.encode())


class DefaultPolicy:
    @hookimpl
    def wakelog_hints(self) -> list[str]:
        return sorted({keys.HINT, *(pattern.hint for pattern in PATTERNS)})

    @hookimpl
    def wakelog_redact(
        self, values: list[JsonObject], pseudonym: Callable[[Any], str]
    ) -> list[JsonObject]:
        scrubber = _Scrubber(pseudonym)
        return [scrubber.value(value) for value in values]


class _Scrubber:
    def __init__(self, pseudonym: Callable[[Any], str]) -> None:
        self._pseudonym = pseudonym

    def value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, dict):
            return {self._text(key): self._member(key, member) for key, member in value.items()}
        if not isinstance(value, list):
            return value
        if len(value) == 2 and isinstance(value[0], str) and " " not in value[0]:  # A header.
            return [self._text(value[0]), self._member(*value)]
        return [self.value(item) for item in value]

    def _member(self, key: str, value: Any) -> Any:
        is_empty = value is None or isinstance(value, bool) or value in ("", [], {})
        if is_empty or _is_marker(value) or not keys.is_sensitive(key[-64:]):
            return self.value(value)
        return self._marker("secret", value)

    def _text(self, text: str) -> str:
        """Earlier patterns win: what one has matched is blanked out for the next."""
        data = text.encode(errors="surrogatepass")
        masked = bytearray(_MARKER_BYTES.sub(lambda marker: bytes(len(marker[0])), data))
        spans = []
        for number in sorted(_matcher().Match(masked) or ()):
            pattern = PATTERNS[number]
            for match in _compiled(number).finditer(bytes(masked)):
                start, end = match.span(match.lastindex)
                if any(masked[start:end]) and pattern.accepts(_decoded(match[1])):
                    spans.append((start, -end, pattern.rule))
                    masked[start:end] = bytes(end - start)
        pieces, position = [], 0
        for start, negated_end, rule in sorted(spans):
            if start >= position:
                marker = self._marker(rule, _decoded(data[start:-negated_end]))
                pieces += [_decoded(data[position:start]), marker]
            position = max(position, -negated_end)
        return "".join([*pieces, _decoded(data[position:])]) if spans else text

    def _marker(self, rule: str, secret: Any) -> str:
        pseudonym = self._pseudonym(secret)
        return f"[redacted:{rule}:{pseudonym}]" if pseudonym else f"[redacted:{rule}]"


def _is_marker(value: Any) -> bool:
    """Scrubbing is idempotent, so an exported trace is imported unchanged."""
    return isinstance(value, str) and _MARKER.fullmatch(value) is not None


def _decoded(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


def _options() -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1  # Bytes as they are; every pattern is ASCII.
    options.log_errors = False
    return options


@functools.cache
def _matcher() -> Any:
    """Tells in one pass which patterns occur in a text."""
    matcher = re2.Set.SearchSet(_options())
    for pattern in PATTERNS:
        matcher.Add(pattern.regex.encode())
    matcher.Compile()
    return matcher


@functools.cache
def _compiled(number: int) -> Any:
    return re2.compile(PATTERNS[number].regex.encode(), _options())
