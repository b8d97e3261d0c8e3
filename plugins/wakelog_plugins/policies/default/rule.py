"""A rule finds one kind of sensitive text. Texts are bytes of UTF-8."""

import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from wakelog.plugin import redacted, sheltered
from wakelog.plugin.patterns import linear_regex

# Each byte of a marker or of an earlier match is replaced by this byte.
BLANK = b"\0"
# Rules with this name shield harmless text from the rules after them.
HARMLESS = ""

_CONTEXT_BYTES = 48
_LONGEST_CODE = 10

type Found = tuple[int, int, str]  # A start, an end and the name for the marker.


@dataclass(frozen=True)
class Rule:
    """A rule's `find` runs only on a text that its `hint`, an RE2 pattern, matches.

    A hint also runs on the JSON that contains the text, so it must match between quotes too.
    """

    hint: str
    find: Callable[[bytes], Iterator[Found]]


class Candidate(NamedTuple):
    text: bytes
    before: bytes  # `before` and `after` hold a few bytes on either side of the text.
    after: bytes


def pattern(
    name: str, regex: str, hint: str, accepts: Callable[[Candidate], object] | None = None
) -> Rule:
    """Return a rule that finds the last group of an RE2 pattern, or else the whole match.

    If `accepts` is given, it must agree to each candidate.
    """

    def find(text: bytes) -> Iterator[Found]:
        for match in linear_regex(regex).finditer(text):
            start, end = match.span(match.lastindex or 0)
            before = text[max(start - _CONTEXT_BYTES, 0) : start]
            after = text[end : end + _CONTEXT_BYTES]
            if accepts is None or accepts(Candidate(text[start:end], before, after)):
                yield start, end, name

    return Rule(hint, find)


def marker(rule: str, value: Any, pseudonym: Callable[[Any], str]) -> str:
    """Return what replaces a value. A PIN has no pseudonym, since all PINs are soon tried."""
    is_code = isinstance(value, str | int) and len(text := str(value)) <= _LONGEST_CODE
    if is_code and rule in ("secret", "password") and text.isdigit():
        return redacted(rule)
    return redacted(rule, pseudonym(value))


@functools.lru_cache(maxsize=1024)
class _LazyRegex:
    def __init__(self, regex: Any, flags: int) -> None:
        self._arguments = (regex, flags)

    def __getattr__(self, name: str) -> Any:
        method = getattr(sheltered(lambda: re.compile(*self._arguments)), name)
        setattr(self, name, method)
        return method


def lazy_regex[Text: (str, bytes)](regex: Text, flags: int = 0) -> re.Pattern[Text]:
    """Return a pattern of `re` that is compiled at its first use, which spares start-up time.

    Use it in place of `re.search` and the like, whose compiler can absorb a signal's exception.
    """
    return cast("re.Pattern[Text]", _LazyRegex(regex, flags))


def any_of(words: str) -> str:
    """Return the alternation of the patterns in `words`, which white space separates."""
    return f"(?:{'|'.join(words.split())})"
