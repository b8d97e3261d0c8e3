"""Runs the rules over one text, through its layers of escapes, and replaces what they find."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Literal, NamedTuple, get_args

from wakelog.plugin import REDACTED, redacted
from wakelog.plugin.patterns import PatternSet
from wakelog_plugins.policies import escapes
from wakelog_plugins.policies.default import (
    commands,
    credentials,
    declared,
    national_ids,
    people,
    personal,
    phones,
    public,
    randomness,
)
from wakelog_plugins.policies.default.assignments import ASSIGNMENTS
from wakelog_plugins.policies.default.rule import BLANK, HARMLESS, Rule, lazy_regex, marker
from wakelog_plugins.policies.default.tables import TABLES, TABLES_OF_PEOPLE

_MAX_PASSES = 4
_MAX_REMEMBERED = 4096
_COLOUR = lazy_regex(rb"\x1b\[[\d;]{0,20}[A-Za-z]")
_FORM_HINT = r"\w=[\w.%*-]*\+"  # A form's encoding spells a space as a plus.
_FORM = lazy_regex(rb"[\w.%-]+=[\w.%*~+=&\[\]:-]*")
_MARKER = lazy_regex(REDACTED.pattern.encode())


# The settings can disable these rules. The others remove credentials.
type OptionalRule = Literal[
    "email", "phone", "card", "iban", "national_id", "ip_address", "mac_address", "home_path",
    "url_query", "high_entropy", "person_name", "street_address",
]  # fmt: skip


class _Match(NamedTuple):
    start: int
    end: int
    rule: str
    depth: int  # How many layers of escapes the match lay under.


class Scanner:
    """Runs the rules in order. What an earlier rule has matched is blanked out for later rules."""

    def __init__(self, known_secrets: Iterable[Rule], disabled: Collection[str]) -> None:
        by_words = (
            *commands.PASSWORDS,
            declared.IN_TEXT,
            TABLES,
            TABLES_OF_PEOPLE,
            ASSIGNMENTS,
            people.NAMES_IN_TEXT,
            people.NAMES_OF_MAILBOXES,
        )
        at_each_layer = (
            *known_secrets,
            credentials.PRIVATE_KEYS,
            *credentials.DELIMITED,
            *by_words,
            personal.HOME_PATHS,
            credentials.QUERY_VALUES,
        )
        shapes = (
            *credentials.SHAPES,
            national_ids.NAMED,
            *personal.SHAPES,
            *phones.SHAPES,
            phones.BY_PLAN,
        )
        self._rules = (*at_each_layer, *shapes, *public.SHIELDS, randomness.HIGH_ENTROPY)
        self._layered_count = len(at_each_layer)
        self._certain_count = len(at_each_layer) + len(shapes)
        self._clean: set[int] = set()  # Hashes of clean texts, so that no text is kept alive.
        self.disabled = {HARMLESS, *disabled}
        hints = [*(rule.hint for rule in self._rules), escapes.HINT]
        self._rules_by_hint = {
            hint: [number for number, each in enumerate(hints) if each == hint] for hint in hints
        }
        # The two sets stay apart, because the states of one automaton for both would multiply.
        of_words = dict.fromkeys(rule.hint for rule in (*by_words, national_ids.NAMED))
        of_shapes = (hint for hint in self._rules_by_hint if hint not in of_words)
        self._pattern_sets = (PatternSet(of_words), PatternSet(of_shapes))
        # The hints also work on JSON, which spells a text either as it is or with a backslash,
        # and a backslash matches the hint for escapes.
        self.hints = [*self._rules_by_hint, _FORM_HINT, people.HINT]

    def suspects(self, text: bytes) -> bool:
        return any(patterns.found(text) for patterns in self._pattern_sets)

    def scrubbed(self, text: str, pseudonym: Callable[[str], str], *, is_id: bool = False) -> str:
        """Scrub the text until it stops changing, as a marker changes how its neighbours read."""
        if hash(text) in self._clean:
            return text
        data = _encoded(text)
        count = self._certain_count if is_id else len(self._rules)
        for number in range(_MAX_PASSES):
            matches = self._matches(data, count)
            if not matches and b"+" in data and _FORM.fullmatch(data):
                matches = self._matches(data.replace(b"+", b" "), count)
            if matches:
                data = _replaced(data, matches, pseudonym)
            elif number:
                return data.decode(errors="surrogatepass")
            else:
                return text if is_id else self._remembered(text)
        return redacted("secret", pseudonym(text))

    def without_credentials(self, text: str) -> str:
        """Scrub text that is meant to identify a person, and leave its personal data in."""
        data = _encoded(text)
        matches = [each for each in self._matches(data, self._certain_count) if _is_secret(each)]
        return _replaced(data, matches, lambda _: "").decode(errors="surrogatepass")

    def _remembered(self, clean: str) -> str:
        """Remember a clean text, since an agent passes the same prompts and history every turn."""
        if len(self._clean) >= _MAX_REMEMBERED:
            self._clean.clear()
        self._clean.add(hash(clean))
        return clean

    def scrubbed_after(self, lead: str, text: str, pseudonym: Callable[[str], str]) -> str:
        """Scrub `text` of whatever the rules find in it when it follows `lead`."""
        offset, data = len(_encoded(lead)), _encoded(text)
        matches = [
            each._replace(start=max(each.start - offset, 0), end=each.end - offset)
            for each in self._matches(_encoded(lead + text), self._layered_count)
            if each.end > offset
        ]
        return _replaced(data, matches, pseudonym).decode(errors="surrogatepass")

    def _matches(self, text: bytes, rule_count: int, depth: int = 0) -> list[_Match]:
        if b"[redacted:" in text:
            text = _MARKER.sub(lambda each: BLANK * len(each[0]), text)
        if b"\x1b" in text:
            text = _COLOUR.sub(lambda colour: b" " * len(colour[0]), text)
        hinted: list[int] = []
        for patterns in self._pattern_sets:
            for position in patterns.found(text):
                hinted += self._rules_by_hint[patterns.patterns[position]]
        if not hinted:
            return []
        hinted.sort()
        first = [number for number in hinted if number < self._layered_count]
        text, matches = self._run(first, text, depth)
        has_escapes = hinted[-1] == len(self._rules)  # The hint for escapes follows the rules'.
        if has_escapes and depth < escapes.MAX_LAYERS:
            layer = escapes.Layer(text)
            if layer.text != text:
                to_encoded = layer.encoded_position
                inner = self._matches(layer.text, rule_count, depth + 1)
                return matches + [
                    _Match(to_encoded(each.start), to_encoded(each.end), each.rule, each.depth)
                    for each in inner
                ]
        rest = [number for number in hinted[len(first) :] if number < rule_count]
        return matches + self._run(rest, text, depth)[1]

    def _run(self, numbers: Sequence[int], text: bytes, depth: int) -> tuple[bytes, list[_Match]]:
        matches = []
        for number in numbers:
            if found := list(self._rules[number].find(text)):
                blanked = bytearray(text)
                for start, end, rule in found:
                    if rule not in self.disabled and text[start:end].strip(BLANK):
                        matches.append(_Match(start, end, rule, depth))
                    if rule == HARMLESS or rule not in self.disabled:
                        blanked[start:end] = BLANK * (end - start)
                text = bytes(blanked)
        return text, matches


def _is_secret(match: _Match) -> bool:
    return match.rule not in (*get_args(OptionalRule.__value__), "personal_number")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _replaced(text: bytes, matches: list[_Match], pseudonym: Callable[[str], str]) -> bytes:
    pieces, position = [], 0
    for match in sorted(matches, key=lambda match: (match.start, -match.end)):
        start, end = _character_start(text, match.start, -1), _character_start(text, match.end, 1)
        if start >= position:
            secret = text[start:end]
            for _ in range(match.depth):
                secret = escapes.unescaped(secret)
            value = secret.decode(errors="replace")
            replacement = marker(personal.most_exact(match.rule, value), value, pseudonym)
            pieces += [text[position:start], replacement.encode()]
        position = max(position, end)
    return b"".join([*pieces, text[position:]])


def _character_start(text: bytes, position: int, step: int) -> int:
    """Move a position to the start of a character, since rules count bytes and may split one."""
    while position < len(text) and text[position] & 0xC0 == 0x80:
        position += step
    return position
