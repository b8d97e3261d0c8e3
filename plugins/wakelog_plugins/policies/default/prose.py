"""Finds a sensitive-looking value within a few words or lines after its name, in any language."""

import re

from wakelog_plugins.policies.default import keys, randomness
from wakelog_plugins.policies.default.keys import Kind
from wakelog_plugins.policies.default.rule import Found, any_of, lazy_regex

# Matches part of a marker, or words with escapes between them, which the next layer will decode.
UNREAD = re.compile(rb"\0|%2[05]|\\x[89a-f]|\\u[0-9a-f]{4}|%[C-E][0-9A-F]%|\+[a-z]+\+")

_ISSUED = (Kind.PASSWORD, Kind.SECRET, Kind.KEY)
_REACH_BYTES = 160
_LINES_REACH_BYTES = 300
_LONE_WORD = lazy_regex(rb"""\n[ \t>*`"']{0,12}+([!-~]{8,100}?)[ \t*`"']{0,4}(?=\r?\n|\Z)""")
_CODE = lazy_regex(rb"[(\[<].*[)\]>]|[,;:({\[]$|\w=|\w\.[a-z]{2}")
_CLAUSE = lazy_regex(rb"""(?:(?![.!?] |',|&\w+=|\xe3\x80\x82)[^\n\t"|<{}\0])*+""")
_WORD = lazy_regex(rb"(?:[!#-&*-+\--9=?-Z^-z~]|[,;](?=\w*[A-Za-z]\w*\d))+")
_LONG_WORD = lazy_regex(rb"[!-~]{8}")
_NUMBER = lazy_regex(
    rb"[^\d\n\t\"|<{}\0,;&]{0,24}?(?<![\w%-])([+(]?\d(?:[()./ +-]{0,2}\d){6,19}\w?)\b(?!%)"
)
_LABEL_WORDS = lazy_regex("(?i)number|nummer|n(?:u|ú)m(?:e|é)ro|lautet|号码|番号|번호".encode())
_DATE = lazy_regex(rb"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}|\d+\.\d+$")
_CHOSEN_PASSWORD = lazy_regex(
    rb"(?=.*[a-z])(?=.*\d)(?=.*[A-Z!#$%&*@^~])(?!(?i:argon|oauth|pbkdf|sha|base|aes|win\d|ed2))"
    rb"(?!.*\.[a-z]{2,4}$|[a-z]+=)[^/_-]{8,40}"
)
_ISSUED_TOKEN = lazy_regex(rb"[A-Za-z0-9]{24,}")
# What follows any of these words is something other than the secret itself.
_OTHERWISE = lazy_regex(
    any_of("""
    for of in on at by with using via from and or user account host server commit request run
    """).encode()
)


def nearby(name: str, kind: Kind | None, text: bytes, position: int) -> Found | None:
    """Find a sensitive value shortly after the name, which ends at `position`."""
    if kind is Kind.PERSONAL:
        number = _NUMBER.match(text, position, position + _REACH_BYTES)
        is_personal = number and not _DATE.match(number[1]) and _is_labelled(number, position)
        return (*number.span(1), "personal_number") if number and is_personal else None
    if not _LONG_WORD.search(text, position, position + _REACH_BYTES):
        return None
    kind = Kind.PASSWORD if kind is Kind.SUSPECT and keys.is_ambiguous(name) else kind
    clause = _CLAUSE.match(text, position, position + _REACH_BYTES)
    previous = b""
    for word in _WORD.finditer(text, position, clause.end() if clause else position):
        value = word[0].rstrip(b".")
        if _fits(kind, value, previous) and not _names_another(previous):
            return word.start(), word.start() + len(value), "secret"
        previous = value
    return None


def below(
    kind: Kind | None, text: bytes, position: int, *, only_next: bool = False
) -> Found | None:
    """Find a secret that stands alone on one of the lines after its name's line."""
    if kind not in _ISSUED or text.find(b"\n", position, position + _REACH_BYTES) < 0:
        return None
    for line in _LONE_WORD.finditer(text, position, position + _LINES_REACH_BYTES):
        value = line[1]
        if only_next and text[position : line.start()].strip(b" \r\n:*`"):
            return None
        is_key = kind is not Kind.PASSWORD and randomness.is_uuid(value)
        if is_key or (_fits(kind, value, b"") and not _CODE.search(value)):
            return *line.span(1), "secret"
    return None


def _is_labelled(number: re.Match[bytes], position: int) -> bool:
    """Tell whether the number belongs to the name before it.

    A plain number that follows whole words is more often a price or a count.
    """
    between = _LABEL_WORDS.sub(b"", number.string[position : number.start(1)])
    is_near = len(between) <= 9 and not lazy_regex(rb"[A-Za-z]{4}").search(between)
    return is_near or number[1].startswith((b"0", b"+", b"("))


def _fits(kind: Kind | None, value: bytes, previous: bytes) -> bool:
    if len(value) < 8 or randomness.is_id(value) or UNREAD.search(value):
        return False
    if kind in _ISSUED and _ISSUED_TOKEN.fullmatch(value) and randomness.is_opaque(value):
        return True
    return (kind is Kind.PASSWORD or previous == b"/") and _CHOSEN_PASSWORD.fullmatch(
        value
    ) is not None


def _names_another(word: bytes) -> bool:
    return bool(_OTHERWISE.fullmatch(word)) or keys.kind_of(word.decode()) is Kind.ID
