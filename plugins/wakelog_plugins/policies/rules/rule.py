"""One rule: how it is written, what it selects, and what it leaves in its place."""

import difflib
import fnmatch
import re
import unicodedata
from collections.abc import Callable
from typing import Annotated, Any, Literal

import msgspec
import re2

from wakelog import SettingsError
from wakelog.plugin import is_redacted, redacted
from wakelog.plugin.patterns import RULE_NAME
from wakelog_plugins.policies import escapes
from wakelog_plugins.policies.paths import Path, PathPattern, as_typed

type Action = Literal["keep", "drop", "mask", "pseudonymise"]
type Pseudonym = Callable[[Any], str]
type Found = tuple[int, int, bytes]  # A start, an end, and the text without its escapes.

DROPPED: Any = object()

_ROOTS = ("arguments", "result", "metadata", "subject", "evidence", "attributes")
_NOT_IN_A_KEY = re.compile(r"[\s_-]+")
# In a pattern, this passes over quoted text, escapes and classes, and captures each other letter.
_LETTERS = re.compile(
    r"\\Q.*?\\E|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*+\]|(\w[\u0300-\u036f\u3099\u309a]*)"
)


class Entry(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    action: Action
    name: Annotated[str, msgspec.Meta(pattern=rf"^{RULE_NAME}\Z")] | None = None
    path: str | None = None
    key: Annotated[str, msgspec.Meta(min_length=1)] | None = None
    pattern: str | None = None


class Rule:
    def __init__(self, number: int, entry: Entry) -> None:
        self.name = entry.name or f"rule_{number}"
        self.action = entry.action
        if [entry.path, entry.key, entry.pattern].count(None) != 2:
            raise SettingsError(f"rule {number} needs exactly one of `path`, `key` and `pattern`")
        self._path = None if entry.path is None else _path(number, entry.path)
        self._key = entry.key and _normalised(entry.key)
        self.regex: Any = None if entry.pattern is None else _compiled(number, entry.pattern)

    def selects(self, path: Path, label: Any = None) -> bool:
        """Tell whether the rule selects this place. `label` is the value's name in a pair."""
        if self._path:
            return self._path.matches(path)
        if path[0] == "parameters":  # The keys under `parameters` are Wakelog's own.
            return False
        return self._has_key(path[-1]) or (self.action != "keep" and self._has_key(label))

    def _has_key(self, key: Any) -> bool:
        return isinstance(key, str) and fnmatch.fnmatchcase(_normalised(key), self._key or "/")

    def find(self, text: bytes, depth: int = 0) -> list[Found]:
        """Return the matches in order, looking through layers of escapes. Matches may overlap."""
        found = [(*match.span(), match[0]) for match in self.regex.finditer(text) if match[0]]
        if depth < escapes.MAX_LAYERS and (layer := escapes.Layer(text)).text != text:
            to_encoded = layer.encoded_position
            inner = self.find(layer.text, depth + 1)
            found = [
                (to_encoded(start), to_encoded(end), plain) for start, end, plain in inner
            ] + found
            found.sort(key=lambda each: (each[0], -each[1]))
        return found

    def replacement(self, value: Any, pseudonym: Pseudonym) -> Any:
        if self.action == "drop":
            return DROPPED
        if self.action == "keep" or is_redacted(value):
            return value
        return redacted(self.name, pseudonym(value) if self.action == "pseudonymise" else "")


def _normalised(key: str) -> str:
    return _NOT_IN_A_KEY.sub("", as_typed(key)).lower()


def _path(number: int, text: str) -> PathPattern:
    path = PathPattern(text)
    for root in difflib.get_close_matches(path.steps[0], _ROOTS, 1, 0.85):
        if not fnmatch.fnmatchcase(root, path.steps[0]) and not path.steps[0].endswith("]"):
            raise SettingsError(
                f"the path of rule {number} would match nothing; start it with {root}"
            )
    return path


def _in_any_form(found: re.Match[str]) -> str:
    """Let an accented letter match as one character, and as a letter with a combining mark."""
    if (letter := found[1]) is None or letter.isascii():
        return found[0]
    forms = {letter, unicodedata.normalize("NFC", letter), unicodedata.normalize("NFD", letter)}
    return f"(?:{'|'.join(sorted(forms))})"


def _compiled(number: int, pattern: str) -> Any:
    """Compile a rule's pattern.

    RE2's error message is cut before it quotes the pattern, which may name a customer.
    """
    if re.search("[\b\f]", pattern):
        raise SettingsError(
            f"the pattern of rule {number} needs single quotes, for its backslashes"
        )
    options = re2.Options()
    options.log_errors = False
    try:
        regex = re2.compile(_LETTERS.sub(_in_any_form, pattern).encode(), options)
    except re2.error as error:
        problem = error.args[0].partition(b":")[0].decode()
        if "perl" in problem or "escape" in problem or "named" in problem:
            problem += " (it has no look-around and no back-references)"
        raise SettingsError(
            f"the pattern of rule {number} is not valid in RE2: {problem}"
        ) from None
    if regex.search(b""):
        raise SettingsError(f"the pattern of rule {number} matches the empty text")
    return regex
