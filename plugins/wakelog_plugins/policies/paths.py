"""Paths into a value, as settings spell them: `arguments.rows.*.name`, `**.comment`."""

import fnmatch
import re
import unicodedata
from collections.abc import Sequence

from wakelog import SettingsError

type Path = tuple[str | int, ...]


def as_typed(key: str | int) -> str:
    """Return a key without what nobody can see: blanks at its ends, and how accents are encoded."""
    return unicodedata.normalize("NFC", str(key).strip())


class PathPattern:
    """A path of keys or positions, with shell wildcards. `**` stands for any number of steps."""

    def __init__(self, text: str) -> None:
        self.steps = list(map(as_typed, text.split(".")))
        if not all(self.steps) or re.search(r"\[(?:\*|\d*)\]", text):
            raise SettingsError("a path has its steps between dots, as in `arguments.rows.*.name`")

    def matches(self, path: Path) -> bool:
        return len(self.steps) in self._reached(path)

    def leads_below(self, path: Path) -> bool:
        """Tell whether something inside the value at `path` could match."""
        return any(count < len(self.steps) for count in self._reached(path))

    def _reached(self, path: Path) -> set[int]:
        """Return every number of the pattern's steps that `path` can have consumed."""
        counts = _past_wildcards(self.steps, {0})
        for key in map(as_typed, path):
            counts = {
                count + (self.steps[count] != "**")
                for count in counts
                if count < len(self.steps) and fnmatch.fnmatchcase(key, self.steps[count])
            }
            if not (counts := _past_wildcards(self.steps, counts)):
                break
        return counts


def _past_wildcards(steps: Sequence[str], counts: set[int]) -> set[int]:
    for count, step in enumerate(steps):
        if step == "**" and count in counts:
            counts.add(count + 1)
    return counts
