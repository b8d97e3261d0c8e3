"""The `rules` policy: keeps, drops, masks or pseudonymises by path, key or pattern."""

import fnmatch
import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
import re2

from wakelog.plugin import REDACTED, RULE_NAME, JsonObject, hookimpl, is_redacted, redacted
from wakelog_plugins.policies import settings
from wakelog_plugins.policies.paths import Path, PathPattern

RELEASE = 1

Action: TypeAlias = Literal["keep", "drop", "mask", "pseudonymise"]

# Names and types that Wakelog itself records. An allow-list need not list them.
_STRUCTURE = frozenset(
    {"parameters", "evidence", "binding", "value_ref", "value_type", "condition_ref"}
)
_NOT_IN_A_KEY = re.compile(r"[\s_-]+")
_DROPPED: Any = object()


class _Entry(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    action: Action
    name: Annotated[str, msgspec.Meta(pattern=rf"^{RULE_NAME}\Z")] | None = None
    path: str | None = None
    key: Annotated[str, msgspec.Meta(min_length=1)] | None = None
    pattern: str | None = None


class _Settings(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    rule: list[_Entry] = []
    unlisted: Action = "keep"


class _Rule:
    def __init__(self, number: int, entry: _Entry) -> None:
        self.name = entry.name or f"rule_{number}"
        self.action = entry.action
        if [entry.path, entry.key, entry.pattern].count(None) != 2:
            raise ValueError(f"rule {number} needs exactly one of `path`, `key` and `pattern`")
        self.path = None if entry.path is None else PathPattern(entry.path)
        self._key = entry.key and _plain(entry.key)
        self.regex: Any = None if entry.pattern is None else _compiled(number, entry.pattern)

    def selects(self, path: Path) -> bool:
        if self.path:
            return self.path.matches(path)
        key = None if path[0] == "parameters" else path[-1]  # Those keys are Wakelog's.
        return isinstance(key, str) and fnmatch.fnmatchcase(_plain(key), self._key or "/")

    def replacement(self, value: Any, pseudonym: Callable[[Any], str]) -> Any:
        if self.action == "drop":
            return _DROPPED
        if self.action == "keep" or is_redacted(value):
            return value
        return redacted(self.name, pseudonym(value) if self.action == "pseudonymise" else "")


def _plain(key: str) -> str:
    return _NOT_IN_A_KEY.sub("", key).lower()


def _compiled(number: int, pattern: str) -> Any:
    """RE2's own message would quote the pattern, which may name a customer."""
    options = re2.Options()
    options.log_errors = False
    try:
        regex = re2.compile(pattern, options)
    except re2.error:
        problem = "is not valid in RE2, which has no look-around and no back-references"
        raise ValueError(f"the pattern of rule {number} {problem}") from None
    if regex.search(""):
        raise ValueError(f"the pattern of rule {number} matches the empty text")
    return regex


class RulesPolicy:
    def __init__(self, **table: Any) -> None:
        self._settings = settings.checked(table, _Settings)
        rules = [_Rule(number, entry) for number, entry in enumerate(self._settings.rule, 1)]
        if not rules and self._settings.unlisted == "keep":
            raise ValueError("it has no rule; add one as [[tool.wakelog.plugins.rules.rule]]")
        self._places = [rule for rule in rules if not rule.regex]
        self._patterns = [rule for rule in rules if rule.regex]
        self._unlisted = _Rule(0, _Entry(self._settings.unlisted, "unlisted", "**"))

    @hookimpl
    def wakelog_version(self) -> str:
        return settings.version(RELEASE, self._settings)

    @hookimpl
    def wakelog_redact(
        self, values: list[JsonObject], pseudonym: Callable[[Any], str]
    ) -> list[JsonObject]:
        return [self._inside(value, (), pseudonym, listed=False) for value in values]

    @hookimpl
    def wakelog_explain(self, path: Path, value: Any) -> str:
        by_place = (rule for rule in self._places if rule.action != "keep" and rule.selects(path))
        by_text = (rule for rule in self._patterns if rule.regex.search(_text_of(value) or ""))
        return next(by_place, next(by_text, self._unlisted)).name

    def _value(self, value: Any, path: Path, pseudonym: Callable[[Any], str], listed: bool) -> Any:
        """The first rule that selects a place decides. Others still apply inside a kept value."""
        rule = next((rule for rule in self._places if rule.selects(path)), None)
        if rule and rule.action != "keep":
            return rule.replacement(value, pseudonym)
        listed = listed or bool(rule) or path[0] in _STRUCTURE or self._unlisted.action == "keep"
        if isinstance(value, dict | list):
            inside = self._inside(value, path, pseudonym, listed)
            if listed or self._holds_listed(value, path):
                return inside
        elif (text := _text_of(value)) is not None and (listed or self._is_listed_text(text)):
            scrubbed = self._text(text, pseudonym)
            return value if scrubbed == text else scrubbed
        return value if listed else self._unlisted.replacement(value, pseudonym)

    def _inside(self, value: Any, path: Path, pseudonym: Callable[[Any], str], listed: bool) -> Any:
        if isinstance(value, list):
            items = (self._value(v, (*path, n), pseudonym, listed) for n, v in enumerate(value))
            return [item for item in items if item is not _DROPPED]
        members: JsonObject = {}
        for key, member in value.items():
            name = self._text(key, pseudonym) if path or key not in _STRUCTURE else key
            member = self._value(member, (*path, key), pseudonym, listed)
            if name is not _DROPPED and member is not _DROPPED:
                members[f"{name}#{len(members)}" if name in members else name] = member
        return members

    def _holds_listed(self, value: Any, path: Path) -> bool:
        """If nothing in a container is listed it goes whole, since its keys may be data too."""
        members = value.items() if isinstance(value, dict) else enumerate(value)
        return any(self._is_listed(member, (*path, key)) for key, member in members)

    def _is_listed(self, value: Any, path: Path) -> bool:
        if any(rule.selects(path) for rule in self._places):
            return True
        if isinstance(value, dict | list):
            return self._holds_listed(value, path)
        return (text := _text_of(value)) is not None and self._is_listed_text(text)

    def _is_listed_text(self, text: str) -> bool:
        return any(rule.action == "keep" and rule.regex.fullmatch(text) for rule in self._patterns)

    def _text(self, text: str, pseudonym: Callable[[Any], str]) -> Any:
        """Pieces alternate between open text and what is settled: markers and kept matches."""
        pieces = _split(text, [(m.span(), m[0]) for m in REDACTED.finditer(text)])
        for rule in self._patterns:
            result: list[str] = []
            for number, piece in enumerate(pieces):
                matches = () if number % 2 else rule.regex.finditer(_searchable(piece))
                found = [(m.span(), rule.replacement(m[0], pseudonym)) for m in matches if m[0]]
                if found and rule.action == "drop":
                    return _DROPPED
                result += _split(piece, found)
            pieces = result
        return "".join(pieces)


def _split(text: str, replacements: Sequence[tuple[tuple[int, int], str]]) -> list[str]:
    pieces, position = [], 0
    for (start, end), replacement in replacements:
        pieces += [text[position:start], replacement]
        position = end
    return [*pieces, text[position:]]


def _searchable(text: str) -> str:
    """RE2 takes no lone surrogate. Each becomes one other character."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _text_of(value: Any) -> str | None:
    """Patterns see strings and numbers."""
    is_text = isinstance(value, str | int | float) and not isinstance(value, bool)
    return str(value) if is_text else None
