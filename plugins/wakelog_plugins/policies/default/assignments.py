"""Values that a name announces inside text: in settings, code, headers, markup and prose.

RE2 finds the names, and `re`, anchored at the end of each name, reads what follows. The time stays
linear, because a value that may be rejected is read to a bounded length, and the search skips a
value that is accepted.
"""

import functools
import re
import sys
from collections.abc import Iterator

from wakelog.plugin.patterns import linear_regex
from wakelog_plugins.policies.default import expressions, keys, prose, randomness, syntax, values
from wakelog_plugins.policies.default.keys import Kind
from wakelog_plugins.policies.default.rule import Found, Rule, any_of, lazy_regex

_GLANCE_BYTES = 300
_LEAD_BYTES = 52
# Every value has one of these in it, or near its name. Names in plain words are skipped in bulk.
# A word is plain in spite of a digit if it has under six characters, and so is a short number.
_SIGN_OF_A_VALUE = (
    r"[^A-Za-z\d\s.,;-]|[a-z][A-Z]|[A-Za-z]{20}|(?:^|\W)-\w|(?i:env|setx?) "
    r"|\d(?:[\sA-Z.,;-]*\d){3}"
) + "".join(rf"|\S{{{n}}}\d\S{{{5 - n}}}" for n in range(6))
# Under a weak name, such as "key", a value is opaque, or a UUID, or else follows a lone slash.
_SIGN_OF_A_KEY = rf"{randomness.SIGN_OF_OPAQUE}|-[0-9A-Fa-f]{{12}}|/\W"
_KEY_REACH_BYTES = 2000  # The attributes of a tag may stand between a name and its value.

# These words talk about a secret, and are none.
_NO_VALUE = any_of(r"""
    a an the no not is was yes required optional missing invalid expired valid incorrect wrong
    unknown empty unset set denied granted failed refused approved pending ok bearer basic
    signature id=[a-z_]+,.*
""")
_SURE = (Kind.PASSWORD, Kind.SECRET)
_OF_PEOPLE = (Kind.NAME, Kind.PERSON, Kind.ADDRESS)
_TYPE_OR_ENCODING = lazy_regex(rb"(?i)[a-z]*(?:char|binary)2?\(\d+\)?|utf-?8|base64|ascii|hex")
_SIGILED = lazy_regex(rb"[*$]{1,2}[a-z_]+(?:->\w+)?")  # A pointer or a variable.
# After `in` or `Literal`, a bracket opens a list of names, and not a name and its value.
_OPENS_A_PAIR = lazy_regex(rb"""(?<!\bin )(?<!Literal)[(\[]["'\\b]*\Z""")
_SETTER = lazy_regex(r"(?:^|\.)(?:set|with|[a-z]+$)")
_LABEL = lazy_regex(rb"[A-Z_]+")
_COUNT = lazy_regex(rb"\d[\d._]{0,6}|0x[0-9A-Fa-f]{1,8}L?")
# A sentence describes the secret, as in a docstring's list of parameters.
_SENTENCE = lazy_regex(
    rb"(?:API|OAuth|Optional|Your|Access|Auth[a-z]*|Password|Secret|Token|User|Client|New|If|Used?)"
    rb"(?:'s)? [A-Za-z]+\b"
)
_QUALIFIER = lazy_regex(rb"([A-Za-z]+) \Z")
_NAME_END = lazy_regex(rb"[\w-]{0,40}")
_NAME_START = lazy_regex(rb"[\w.-]{0,40}")  # Matched on the reversed text.
_MIXED = lazy_regex(rb"(?=.*[A-Za-z])(?=.*[\d!#$%*@^])[^:]{6,}|\d{4,}", re.DOTALL)


@functools.cache
def _regex(pattern: str) -> re.Pattern[bytes]:
    return lazy_regex(pattern.encode(), re.VERBOSE)


def _find(text: bytes) -> Iterator[Found]:
    position, sign, sign_of_key = 0, -1, -1
    next_word = linear_regex(keys.HINT).search
    while word := next_word(text, position):
        start, end = word.span()
        if sign < start - _LEAD_BYTES:
            sign = _next(_SIGN_OF_A_VALUE, text, max(start - _LEAD_BYTES, 0))
        if sign > end + _GLANCE_BYTES:
            position = min(sign - _GLANCE_BYTES, len(text))
            continue
        position = end
        if end < len(text) or not text[-1:].isalnum():
            end -= 1  # The hint took the byte after the word.
        start -= _length(_NAME_START, text[max(start - 40, 0) : start][::-1], 0)
        end += _length(_NAME_END, text, end) if text[end - 1 : end].isascii() else 0
        if text[end - 1 : end + 1].isalnum() and end < len(text):  # No name is so long.
            continue
        name = text[start:end].decode(errors="ignore")
        kind, is_weak = _kind_of(name)
        if is_weak and sign_of_key < start:
            sign_of_key = _next(_SIGN_OF_A_KEY, text, start)
        if kind is None or (is_weak and sign_of_key > end + _KEY_REACH_BYTES):
            continue
        if name.lower() == "key" and _is_qualified(text, start):
            kind = Kind.KEY
        if found := _value_of(name, kind, text, start, end):
            position = max(position, found[1])
            yield found


def _next(sign: str, text: bytes, position: int) -> int:
    """Return where a pattern next occurs, or else a position that is out of every reach."""
    match = linear_regex(sign).search(text, position)
    return match.start() if match else sys.maxsize


@functools.lru_cache(maxsize=4096)
def _kind_of(name: str) -> tuple[Kind | None, bool]:
    """Return a name's kind unless that is harmless, and whether the name is weak."""
    kind = keys.kind_of(name)
    is_weak = kind in (Kind.KEY, Kind.SESSION) or (
        kind is Kind.SUSPECT and not keys.is_ambiguous(name)
    )
    return None if kind is Kind.ID else kind, is_weak


def _is_qualified(text: bytes, start: int) -> bool:
    qualifier = _QUALIFIER.search(text, max(start - 16, 0), start)
    return qualifier is not None and keys.is_issued(qualifier[1].decode())


def _length(regex: re.Pattern[bytes], text: bytes, position: int) -> int:
    match = regex.match(text, position)
    return len(match[0]) if match else 0


def _value_of(name: str, kind: Kind | None, text: bytes, start: int, end: int) -> Found | None:
    """Find the value that belongs to the name, which lies between `start` and `end`."""
    before = text[max(start - 12, 0) : start]
    if before.endswith(b"</") or (
        text[end : end + 1] == b"|" and name.endswith(("auth0", "oauth2"))
    ):
        return None
    in_path = before.endswith((b"/", b":")) and not name.startswith("_")
    separator = _regex(syntax.ASSIGNS).match(text, end)
    if separator and in_path and separator[0] == b":":  # As in an ARN, or else in `jo/pw:x`.
        found = _assigned(name, kind, text, start, end + 1) if kind is Kind.PASSWORD else None
        return found if found and _MIXED.fullmatch(text, found[0], found[1]) else None
    if name.startswith("-") or before.endswith(
        (b"{:", b" :", b"ENV ", b"setenv ", b"config set ", b"setx ")
    ):
        separator = separator or _regex(syntax.SPACES).match(text, end)
    elif _OPENS_A_PAIR.search(before):
        separator = separator or _regex(syntax.PAIRS).match(text, end)
    separator = _regex(syntax.DEFAULTS).match(text, end) or separator
    if separator:
        found = _assigned(name, kind, text, start, separator.end())
        if found and not _is_inspected(name, kind, separator[0], text[found[0] : found[1]]):
            return found
        return None if in_path else prose.below(kind, text, end, only_next=True)
    if in_path or kind in _OF_PEOPLE:
        return None
    mention = _regex(syntax.MENTIONS).match(text, end)
    if mention and (found := _mentioned(kind, text, mention.end())):
        return found
    return prose.nearby(name, kind, text, end) or prose.below(kind, text, end)


def _is_inspected(name: str, kind: Kind | None, separator: bytes, value: bytes) -> bool:
    """Tell whether code looks a secret up by this value, or compares a parser's token with it."""
    looks_secret = _MIXED.fullmatch(value) or randomness.is_opaque(value)
    is_word = not looks_secret or _LABEL.fullmatch(value) is not None
    if separator == b"(":
        is_setter = _SETTER.search(name) is not None
        is_prompt = value.rstrip().endswith(b":")
        return kind in _OF_PEOPLE or is_prompt or (is_word and not is_setter)
    is_compared = separator.strip(b" \"']")[:2] in (b"==", b"!=")
    return is_compared and is_word and name.lower().endswith(("token", "credentials"))


def _assigned(
    name: str, kind: Kind | None, text: bytes, name_start: int, position: int
) -> Found | None:
    is_sure = kind in _SURE
    limit = len(text) if is_sure else position + _GLANCE_BYTES
    special = None
    if kind is Kind.PERSONAL:
        special = syntax.NUMBER
    elif kind in _OF_PEOPLE:
        special = syntax.PHRASE
    elif "ookie" in name.lower():
        special = syntax.COOKIES
    match = special and _regex(special).match(text, position, limit)
    if not (match := match or _regex(syntax.VALUE).match(text, position, limit)):
        return None
    start, end = _span(match)
    value = text[start:end]
    if match.lastgroup != "quoted" and expressions.is_code(name, text, name_start, start, end):
        return None
    if kind in _OF_PEOPLE:
        rule = values.rule_for(kind, value, name)
        return (start, end, rule) if rule and match.lastgroup in ("quoted", "phrase") else None
    is_count = _COUNT.fullmatch(value) and not (match.lastgroup == "quoted" and value.isdigit())
    if is_count and name.lower().endswith("token"):
        return None
    if match.lastgroup in ("bare", "words"):
        is_folder = name in ("PWD", "OLDPWD") and value.startswith(b"/")
        is_described = _SENTENCE.match(text, start)
        if is_folder or is_described or _regex(rf"(?i){_NO_VALUE}(?:\ |$)").match(value):
            return None
    if match.lastgroup in ("group", "words") and not is_sure:
        return None
    if not is_sure and b" " in value and kind is not Kind.PERSONAL:
        return None
    is_ambiguous = kind is Kind.SUSPECT and keys.is_ambiguous(name)
    is_chosen = _MIXED.fullmatch(value) and (name.lower() == "pass" or not value.isdigit())
    is_variable = len(value) >= 6 and value.islower() and text.endswith(b"PASS=", 0, start)
    if is_ambiguous and (is_chosen or is_variable):
        kind = Kind.PASSWORD
    rule = values.rule_for(kind, value, name)
    return (start, end, rule) if rule else None


def _mentioned(kind: Kind | None, text: bytes, position: int) -> Found | None:
    """Find a value in prose. Prose is weak evidence, so the value itself must look sensitive."""
    regex = _regex(syntax.NUMBER if kind is Kind.PERSONAL else syntax.VALUE)
    match = regex.match(text, position, position + _GLANCE_BYTES)
    if not match or match.lastgroup not in ("bare", "quoted"):
        return None
    start, end = _span(match)
    value = text[start:end]
    if match.lastgroup == "bare" and (expressions.is_applied(value) or _SIGILED.fullmatch(value)):
        return None
    if kind is Kind.PASSWORD:
        is_quoted = match.lastgroup == "quoted"
        fits = is_quoted or (_MIXED.fullmatch(value) and not randomness.is_id(value))
        fits = fits and not _TYPE_OR_ENCODING.fullmatch(value)
    else:
        is_uuid = kind in (Kind.SECRET, Kind.KEY) and randomness.is_uuid(value)
        is_opaque = b" " not in value and randomness.is_opaque(value)
        fits = (
            kind is Kind.PERSONAL or is_uuid or (is_opaque and not randomness.is_object_id(value))
        )
    rule = values.rule_for(kind, value) if fits and not prose.UNREAD.search(value) else None
    return (start, end, rule) if rule else None


def _span(match: re.Match[bytes]) -> tuple[int, int]:
    """Return the value's span. A bare value loses final punctuation and any unopened bracket."""
    start, end = match.span(match.lastgroup or 0)
    if match.lastgroup == "phrase":
        return start, start + len(match["phrase"].rstrip(b" ,.'`"))
    if match.lastgroup == "bare":
        value = match.string[start:end]
        closers = bytes(close for open_, close in (b"()", b"[]", b"{}") if open_ not in value)
        end = start + len(value.rstrip(b".:" + closers))
    return start, end


ASSIGNMENTS = Rule(keys.HINT, _find)
