"""Tells random strings from words and from ids.

A random string changes often between cases and digits, and little of it can be pronounced.
"""

from collections.abc import Iterator

from wakelog.plugin.patterns import linear_regex
from wakelog_plugins.policies.default.rule import Found, Rule, lazy_regex

MIN_RANDOM_LENGTH = 20
# An RE2 pattern that occurs in every text that `is_opaque`.
SIGN_OF_OPAQUE = r"[a-z][A-Z]|[A-Z]{2}[a-z]|[A-Za-z]\d+[A-Za-z]|\d[A-Za-z]+\d|[A-Za-z\d]{16}"

_PIECE = lazy_regex(rb"[A-Za-z0-9]+")
_SEGMENT = lazy_regex(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_WORD = lazy_regex(rb"(?i)(?!.*(?:[^aeiouy]{5}|q[^ul]|[jvz][^aeiouy]))(?=.*[aeiouy])[a-z]{3,15}")
_UUID_FORMAT = rb"(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
_UUID = lazy_regex(_UUID_FORMAT)
# An object's id is a type and a short body, which mostly starts with a digit, from a time or a
# version. A key has a longer or wholly random body, or a prefix that says what it is.
_OBJECT_ID = lazy_regex(
    rb"(?!(?:[a-z]+_)*(?:[a-z]?[^o_]k|[a-z]*pat|key|api|apikey|token|secret|live|private|pwd?)_)"
    rb"(?:(?:[a-z]{2,12}_){1,2}(?:[0-7][A-Za-z0-9]{13,27}|[A-Za-z0-9]{14,19})"
    rb"|[a-z]{2}_[A-Za-z0-9]{24}|[a-z]{2,12}_test_6[A-Za-z0-9]{28,48})"
)
_PAYMENT_ID = lazy_regex(rb"[a-z]{2,8}_[0-3][A-Za-z0-9]{23}")
_ID = lazy_regex(
    _UUID_FORMAT + rb"|(?:sha\d+|md5|blake\w+)[:-][0-9a-f]+"
    rb"|ps_[0-9a-f]{16}"
    rb"|0[0-9A-HJKMNP-TV-Z]{25}"  # ULID
    rb"|\d{4}-?\d\d-?\d\d(?:[T ][\d:.+-]+Z?)?"
)
# A piece of a path or of a name, which is left in place beside a random string.
_ORDINARY = lazy_regex(
    rb"[A-Z]?[a-z]{2,15}\d{0,3}|[A-Z]{4,15}|v?\d+|[0-9a-f]{4,}|[0-9A-F]{4,}"
    rb"|0[0-9A-HJKMNP-TV-Z]{25}|0[0-9a-hjkmnp-tv-z]{25}|c[a-z0-9]{24}|0x[0-9a-fA-F]{1,40}"
)


def is_id(text: bytes) -> bool:
    return _ID.fullmatch(text) is not None


def is_uuid(text: bytes) -> bool:
    return _UUID.fullmatch(text) is not None


def is_object_id(text: bytes) -> bool:
    """Tell whether the text is an id such as `cus_NffrFeUfNV2Hib`."""
    return _OBJECT_ID.fullmatch(text) is not None


def is_payment_id(text: bytes) -> bool:
    """Tell whether the text has the narrower shape of Stripe's ids, which no known key has."""
    return _PAYMENT_ID.fullmatch(text) is not None and is_object_id(text)


def is_word(text: bytes) -> bool:
    return len(text) > 3 and _WORD.fullmatch(text) is not None


def is_opaque(text: bytes) -> bool:
    """Tell whether the text is neither an id, words nor a number.

    This is a low bar, for use where the context already suggests a secret.
    """
    return len(text) >= 8 and not is_id(text) and not all(map(_is_plain, _PIECE.findall(text)))


def _is_plain(piece: bytes) -> bool:
    if len(piece) <= 5 or piece.isdigit():
        return True
    segments = _SEGMENT.findall(piece)
    if len(segments) <= 2 and len(piece) <= 15:
        return True
    return _share_in_words(segments, len(piece)) >= 0.75


def _share_in_words(segments: list[bytes], size: int) -> float:
    return sum(len(each) for each in segments if len(each) > 2 and _WORD.fullmatch(each)) / size


def _is_random(pieces: list[bytes]) -> bool:
    """Tell whether the pieces look random. This is a high bar, for a string without context."""
    text = b"".join(pieces)
    if text.islower() or text.isupper():  # Such alphabets have no punctuation.
        text = max(pieces, key=len)
        if len(text) < MIN_RANDOM_LENGTH or _ORDINARY.fullmatch(text):
            return False
        pieces = [text]
    elif sum(len(each) for each in pieces if _ORDINARY.fullmatch(each)) > len(text) / 2:
        return False
    segments = _SEGMENT.findall(b" ".join(pieces))
    changes = (len(segments) - len(pieces)) / len(text)
    if changes < 0.18:
        return False
    return _share_in_words(segments, len(text)) < min(0.2 + changes, 0.62)


def _find(text: bytes) -> Iterator[Found]:
    for run in linear_regex(rf"[\w+/-]{{{MIN_RANDOM_LENGTH},}}=?=?").finditer(text):
        offset, token = run.start(), run[0]
        pieces = list(_PIECE.finditer(token))
        unusual = [number for number, each in enumerate(pieces) if not _ORDINARY.fullmatch(each[0])]
        if not unusual:
            continue
        core = pieces[unusual[0] : unusual[-1] + 1]
        start, end = core[0].start(), core[-1].end()
        if end - start >= MIN_RANDOM_LENGTH and _is_random([each[0] for each in core]):
            if not token[end:].strip(b"=_-"):  # Trailing padding goes with the string.
                end = len(token)
            yield offset + start, offset + end, NAME


NAME = "high_entropy"
HIGH_ENTROPY = Rule(
    r"[a-z]\d*[A-Z]+\d*[a-z][a-z]?\d*[A-Z]|\d[A-Z]+[a-z]|[a-z]\d+[A-Z]|[a-z][A-Z]+\d|[a-z][A-Z]{3}"
    r"|(?i:\d[a-f]*[g-z][a-z]*\d+[a-z])",
    _find,
)
