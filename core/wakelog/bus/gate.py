"""A gate: one RE2 pass over JSON text, which tells whether any of many patterns occurs in it."""

from collections.abc import Iterable


class Gate:
    """Time is linear in the text, however many patterns there are. They match bytes of UTF-8."""

    def __init__(self, patterns: Iterable[str]) -> None:
        import re2

        options = re2.Options()
        options.encoding = re2.Options.Encoding.LATIN1
        options.log_errors = False
        options.max_mem = 64 * 1024 * 1024
        self.patterns = tuple(patterns)
        self._set = re2.Set.SearchSet(options)
        for pattern in self.patterns:
            self._set.Add(pattern.encode())
        self._set.Compile()

    def matches(self, text: bytes) -> bool:
        return self._set.Match(text) is not None
