"""People's names and street addresses. They have no shape, so a key must announce them.

A key such as `first_name` is enough. The key `name` is a person's only where its object has a key
such as `customer`, or has a member such as `email`.
"""
# ruff: noqa: RUF001

import re
from collections.abc import Iterable, Iterator

from wakelog.plugin.patterns import linear_regex
from wakelog_plugins.policies.default.rule import Found, Rule, any_of, lazy_regex, pattern

NAME = "person_name"
ADDRESS = "street_address"

_ROLES = any_of("""
    customer patient employee recipient passenger guest applicant candidate student beneficiary
    payee payer buyer contact person holder cardholder driver spouse insured
""")
_PEOPLE = any_of(rf"""
    {_ROLES} user member owner author committer sender profile individual people attendee client
    billing shipping (?:bill|ship).?to requester submitter assignee reporter reviewer approver
""")
# These patterns match a key's words in lower case, joined by underscores.
NAME_KEYS = any_of(rf"""
    (?:first|last|middle|given|family|sur|fore|maiden|full|legal|real|birth|preferred)_?names?
    (?:{_ROLES}|billing|shipping|owner|author|sender|mother|father)_?name name_on_(?:card|account)
    (?:\b|_)[fl]name (?:vor|nach|familien|geburts)name pr(?:e|é)nom nom_(?:de_famille|complet)
    apellidos? nombre_completo cognome sobrenome nome_completo (?:voor|achter)naam nazwisko
    (?:ф|Ф)амилия 姓名 氏名 성명
""")
ROLE_KEYS = rf"(?:(?:^|account_|card_){_ROLES}s?|^user_?name)"
ADDRESS_KEYS = any_of(r"""
    (?:\b|_)street(?:_?(?:name|line))? address(?:es)? (?:\b|_)addr addr(?:ess)?_?lines?
    stra(?:ss|ß)e anschrift adresse direcci(?:o|ó)n endere(?:c|ç)o indirizzo (?:а|А)дрес
    地址 住所 주소
""")
# An RE2 pattern that matches in each of those keys, in any style.
KEY_WORDS = re.sub(r"(?<!\|)_\??", ".?", rf"{NAME_KEYS} {ADDRESS_KEYS} \bline[12]")

_PERSONAL_MEMBERS = any_of(r"""
    (?:e.?)?mail(?:.?address)? (?:tele)?phone(?:.?number)? mobile dob date.?of.?birth
    birth.?(?:date|day) ssn gender surname (?:last|first).?name street address.?line.?1
    passport job.?title
""")
_PLAIN_NAME = r"(?i:(?:display.?)?name|nombre|nom|nome)"
_NAME_KEY = lazy_regex(_PLAIN_NAME)
_PERSON_KEY = lazy_regex(rf"(?i)(?:.*[_. -])?{_PEOPLE}s?(?:.?(?:details|info|data))?")
_PERSONAL_KEY = lazy_regex(rf"(?i)(?:\w+_)?{_PERSONAL_MEMBERS}")
_NAME_PART = lazy_regex(r"(?i)first|last|middle|given|family|full|formatted|text")
_ADDRESS_PART = lazy_regex(
    r"(?i)(?:line|street|house|building|apartment|apt|unit|suite|flat|road|zip|post(?:al)?.?code)"
    r".{0,8}|number|formatted|full|text"
)

_COMPANY = lazy_regex(r"(?i)\b(?:inc|corp|corporation|ltd|limited|llc|gmbh|plc|company|bank)\b")
_NOT_IN_A_NAME = lazy_regex(r"[\d_/\\@:=<>{}\[\]$%*+|#\0]|[a-z]\.[a-z]")
_NOT_A_STREET = lazy_regex(r"://|@|[<>{}$=\0]|\b0x|\[redacted:")
_TYPES = ("str", "string", "String", "text", "TEXT", "required", "optional", "unknown", "N/A")


def is_name(value: str) -> bool:
    """Tell whether a value under a key such as `last_name` may be a name."""
    fits = len(value) <= 80 and value.count(" ") <= 7 and value not in _TYPES
    return fits and any(map(str.isalpha, value)) and not _NOT_IN_A_NAME.search(value)


def is_proper_name(value: str) -> bool:
    """Tell whether a value reads as a person's name, where its key leaves room for doubt."""
    if not (is_name(value) and lazy_regex("[A-Z\xc0-\ud7ff]").match(value)) or _COMPANY.search(
        value
    ):
        return False
    last = value.split()[-1]
    return not (last.isascii() and last.islower())


def is_full_name(value: str) -> bool:
    return " " in value.strip() and is_proper_name(value) and not value.isupper()


def _is_display_name(value: str) -> bool:
    """Tell a name from a sentence that leads up to an address."""
    words = value.split()
    is_short = len(words) <= 4 and sum(word.islower() for word in words) * 2 < len(words)
    return is_short and is_full_name(value)


def is_address(key: str, value: str) -> bool:
    """Tell a street address from a host's, a mailbox's or a wallet's, and from a description."""
    if len(value) > 300 or _NOT_A_STREET.search(value) or not any(map(str.isalpha, value)):
        return False
    if key.lower().startswith("line"):  # A line of text has this key too.
        return lazy_regex(r"^\d+\w? [A-Z]|^[A-Z]\D+ \d+\w?$").search(value) is not None
    if lazy_regex(r"(?i)street|stra(?:ss|ß)e|line").search(key):
        return not value.islower() or " " in value
    has_number = lazy_regex(r"\d").search(value) and lazy_regex(r"\s").search(value)
    return bool(has_number) or not value.isascii() or is_full_name(value)


def name_keys(parent: str, keys: Iterable[str]) -> list[str]:
    """Return those of an object's keys, such as `name`, that its context makes a person's name."""
    if parent.lower() in ("name", "names"):
        return list(filter(_NAME_PART.fullmatch, keys))
    names = list(filter(_NAME_KEY.fullmatch, keys))
    return (
        names
        if names and (_PERSON_KEY.fullmatch(parent) or any(map(_PERSONAL_KEY.fullmatch, keys)))
        else []
    )


def is_person(type_name: str) -> bool:
    """Tell whether an object of this type, such as `customer`, is a person."""
    return len(type_name) <= 64 and _PERSON_KEY.fullmatch(type_name) is not None


def is_birth(key: str) -> bool:
    return lazy_regex(r"(?i)dob|birth").search(key) is not None


def is_date_part(key: str) -> bool:
    return key.lower() in ("day", "month", "year")


def is_address_part(key: str) -> bool:
    """Tell whether this member of an address locates a home. A town or a country does not."""
    return _ADDRESS_PART.fullmatch(key) is not None


_NAMED = rf"""\b{_PLAIN_NAME}["']? ?[:=] ?["']?([A-Z\xc3-\xed](?:[^"'\n\\,;|=:(){{}}\0]|'\w)*)"""
_CONTEXT = (
    rf"""(?is)\b{_PERSONAL_MEMBERS}["']? ?[:=]"""
    rf"""|{_PEOPLE}s?(?:.details)?["']?(?: ?[:=]\s*\[?\s*\{{|\(|:\n)"""
)
_REACH_BYTES = 160


def _find(text: bytes) -> Iterator[Found]:
    """Find the values of `name` in text that spells an object, such as JSON, YAML or a form."""
    has_context = linear_regex(_CONTEXT).search
    for match in linear_regex(_NAMED).finditer(text):
        start, value = match.start(1), match[1]
        if text.startswith((b"\\u", b"\\x"), match.end()):  # The next layer has the whole name.
            continue
        if text[match.end() : match.end() + 1] in (b":", b"="):  # The last word is the next key.
            value = value.rpartition(b" ")[0]
        end = start + len(value.rstrip())
        before = text[max(start - _REACH_BYTES, 0) : start].rpartition(b"}")[2]
        after = text[end : end + _REACH_BYTES].partition(b"{")[0].partition(b"}")[0]
        name = text[start:end].decode(errors="ignore")
        if has_context(before + b" " + after) and is_proper_name(name):
            yield start, end, NAME


NAMES_IN_TEXT = Rule(rf"""\b{_PLAIN_NAME}["']? ?[:=] ?["']?[A-Z\xc3-\xed]""", _find)
# A name stands before its address in a mail's headers and in a commit: `From: Jo Li <jo@…>`.
NAMES_OF_MAILBOXES = pattern(
    NAME,
    r"""(?m)(?:^|[:,;=] *|["'])([A-Z\xc3-\xed][^\n\\"<>:;,=@]{1,60}?"""
    r"""|"[^\n\\"<>@]{2,60}") <[\w.+-]+@""",
    r" <[\w.+-]+@",
    lambda found: _is_display_name(found.text.decode(errors="ignore").strip('"')),
)
# In JSON, this matches a role's name, and the members of `name_keys` that the hint above does not.
HINT = rf'(?i:"names?":\[?\{{|"{_PLAIN_NAME}"[,\]]|(?:{_ROLES}s?|user.?name)":\[?"[^" ]+ )'
