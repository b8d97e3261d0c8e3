"""One RE2 pass over a text tells which of many patterns occur in it."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import re2

# RE2 answers "no match" also when it runs out of memory. This pattern tells the two apart.
_WITNESS = r"\z"


class PatternSet:
    """Patterns that are matched together against bytes of UTF-8.

    Matching takes time linear in the text, however many patterns there are. `^` and `$` match at
    each line. If RE2 gives up, every pattern counts as found.
    """

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = tuple(patterns)

    def matches(self, text: bytes) -> bool:
        """Return whether any pattern occurs in `text`.

        The search stops at the first match, and so skips random text that would be slow to scan.
        """
        return bool(self.patterns) and self._up_to_any.match(text) is not None

    def lines_in(self, text: bytes) -> list[int]:
        """Return the numbers, from 0, of the lines that a match touches. Each ends in a newline."""
        numbers: list[int] = []
        number = position = 0
        while self.patterns and position < len(text):
            if (match := self._any.search(text, position)) is None:
                break
            start, end = (min(each, len(text) - 1) for each in match.span())
            first = number + text.count(b"\n", position, start)
            number = first + text.count(b"\n", start, end) + 1
            numbers += range(first, number)
            position = text.index(b"\n", end) + 1
        return numbers

    def found(self, text: bytes) -> Sequence[int]:
        """Return the positions in `patterns` of the patterns that occur in `text`, in order."""
        numbers = self._set.Match(text)
        return sorted(numbers)[:-1] if numbers else range(len(self.patterns))

    def check(self) -> None:
        """Raise now if a pattern is wrong. Compiling otherwise waits for the first text."""
        self.found(b"")

    @functools.cached_property
    def _any(self) -> Any:
        return self._after("")

    @functools.cached_property
    def _up_to_any(self) -> Any:
        """A match of this starts with the text, so RE2 needs no second automaton to go back."""
        return self._after("(?s:.)*?")

    def _after(self, lead: str) -> Any:
        options = _options()
        options.never_capture = True
        patterns = "|".join(f"(?m:{each})" for each in self.patterns)
        return re2.compile(f"{lead}(?:{patterns})".encode(), options)

    @functools.cached_property
    def _set(self) -> Any:
        patterns = re2.Set.SearchSet(_options())
        for pattern in (*self.patterns, _WITNESS):
            patterns.Add(f"(?m){pattern}".encode())
        patterns.Compile()
        return patterns


@functools.lru_cache(maxsize=256)
def linear_regex(pattern: str) -> Any:
    """Compile an RE2 pattern for bytes of UTF-8. The result has the methods of `re.Pattern`."""
    return re2.compile(pattern.encode(), _options())


def _options() -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.log_errors = False
    options.max_mem = 64 * 1024 * 1024
    return options
