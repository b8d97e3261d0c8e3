"""Personal data with a recognisable shape, and the user's name in a path."""

import ipaddress

from wakelog_plugins.policies.default.rule import (
    BLANK,
    Candidate,
    Rule,
    any_of,
    lazy_regex,
    pattern,
)

_ISSUERS = lazy_regex(
    rb"4\d{15}(?:\d{3})?|(?:5[0-8]|2[2-7]|35)\d{14}|3[47]\d{13}|3[0689]\d{12}|6\d{15}(?:\d{3})?"
)
# One number in ten passes Luhn's check, so digits without spaces or context need a major issuer.
_MAJOR_ISSUERS = lazy_regex(
    rb"(?:4\d{3}|5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720|35[2-8]\d|6011|64[4-9]\d"
    rb"|6[25]\d\d)\d{12}|3[47]\d{13}|3(?:0[0-5]|[68]\d)\d{11}"
)
_ABOUT_A_CARD = lazy_regex(
    "(?i)card|visa|maestro|amex|unionpay|\\b(?:cc|pan)|kart|cart[aeã]|tarjeta|карт|卡|カード|카드".encode()
)
_NAMES_AN_ID = lazy_regex(
    rb"(?:(?:\b|_)(?i:ids?|order|invoice|ticket|tracking|trace|span|ref|reference|transaction|serial"
    rb"|seed|nonce|offset|timestamp)|[a-z]I[Dd]s?)(?i:.?(?:number|no))?[\s\"'\\:=#\[_-]{1,6}\Z"
    rb"|/[A-Za-z]+/\Z"
)
_NOT_A_DIGIT = lazy_regex(rb"\D")
# These two match where a candidate is part of a longer number, id or version.
_JOINED_BEFORE = lazy_regex(rb"(?:[A-Za-z0-9]|\d[.]|\b[0-9a-fA-F]*\d[0-9a-fA-F]*-)\Z")
_JOINED_AFTER = lazy_regex(rb"[A-Za-z0-9]|[.-]\d")
_VERSION_BEFORE = lazy_regex(rb"(?i)(?:version|\bver|release|build)\W{0,4}\Z|[a-z]/\Z|==\Z")
_LOCAL_NETWORKS = ("0.0.0.0/8", "10.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12")
_NOT_PUBLIC = tuple(map(ipaddress.ip_network, (*_LOCAL_NETWORKS, "192.168.0.0/16", "224.0.0.0/3")))
_NO_MAILBOX = lazy_regex(rb"git@.*|.*@\d+(?:x\.[a-z]+|\.\d.*)|.*\.(?:service|png|jpg|js|py)")
_NO_USER = (b"Shared", b"Public", b"Default", b"linuxbrew")
_WEB_PAGE = lazy_regex(rb".*\.(?:html?|php|aspx?|jsp|css|js|json|png|svg)")
_IBAN_LENGTHS = range(15, 35)


def digits_of(text: bytes) -> bytes:
    return _NOT_A_DIGIT.sub(b"", text)


def stands_alone(found: Candidate) -> bool:
    return not (_JOINED_BEFORE.search(found.before[-12:]) or _JOINED_AFTER.match(found.after))


def _is_card(found: Candidate) -> bool:
    digits = digits_of(found.text)
    if not (_ISSUERS.fullmatch(digits) and stands_alone(found) and _passes_luhn(digits)):
        return False
    if digits != found.text or _ABOUT_A_CARD.search(found.before):
        return True
    return bool(_MAJOR_ISSUERS.fullmatch(digits)) and not _NAMES_AN_ID.search(found.before)


def _passes_luhn(digits: bytes) -> bool:
    values = [digit - ord("0") for digit in reversed(digits)]
    doubled = (sum(divmod(2 * value, 10)) for value in values[1::2])
    return (sum(values[::2]) + sum(doubled)) % 10 == 0


def _is_iban(found: Candidate) -> bool:
    """Check the IBAN with and without its last groups, which may be words in capitals."""
    groups = lazy_regex(rb"[ +-]").split(found.text)
    return any(_passes_mod_97(b"".join(groups[:end]).decode()) for end in (None, -1, -2))


def _passes_mod_97(text: str) -> bool:
    digits = "".join(str(int(char, 36)) for char in text[4:] + text[:4])
    return len(text) in _IBAN_LENGTHS and int(digits) % 97 == 1


def _is_email(found: Candidate) -> bool:
    is_url_user = found.before.endswith(b"://") and not found.after.startswith(b":" + BLANK)
    return not (is_url_user or _NO_MAILBOX.fullmatch(found.text))


def _is_public_ipv4(found: Candidate) -> bool:
    """Tell whether this is a public address.

    Four single digits are a version or a well-known resolver, and do not count.
    """
    if len(found.text) == len("1.2.3.4") or _VERSION_BEFORE.search(found.before[-12:]):
        return False
    if lazy_regex(rb"\w\Z|\d\.\Z").search(found.before[-2:]) or lazy_regex(rb"\w|\.\d").match(
        found.after
    ):
        return False
    try:
        address = ipaddress.ip_address(found.text.decode())
    except ValueError:
        return False
    return not any(address in network for network in _NOT_PUBLIC)


def _is_ipv6(found: Candidate) -> bool:
    try:
        return bool(ipaddress.IPv6Address(found.text.decode()))
    except ValueError:
        return False


def _is_whole_mac(found: Candidate) -> bool:
    return not (
        lazy_regex(rb"\b\w\w[:-]\Z").search(found.before)
        or lazy_regex(rb"[:-]\w").match(found.after)
    )


def shape(name: str, regex: str) -> Rule:
    return pattern(name, regex, regex, stands_alone)


_LETTER = r"(?:[\w%+-]|[\xc3-\xd3][\x80-\xbf])"  # With Latin, Greek and Cyrillic letters.
_GAP = "[ .+-]"
_BIRTH_DATE = r"\d\d(?:0[1-9]|1[0-2])[0-3]\d"
_HOMES = any_of(r"""
    (?:^|[^\w./-]|//|-[A-Za-z]|/(?:var|usr|export|mnt|data|nfs|Data|file|host))/(?:home|Users)/
    (?:/[a-z]|\b[A-Za-z][:$])[\\/]+(?i:users|documents\sand\ssettings)[\\/]+
    \\(?:Users|home)\\+
""")
_USER = r"""[^\s/\\"'`:;,<>(){}\[\]$*|&\x00]"""

HOME_PATHS = pattern(
    "home_path",
    rf"{_HOMES}(?:({_USER}+(?: [A-Z]{_USER}*){{1,2}})[\\/]|({_USER}*[\w\x80-\xff]))",
    r"[/\\](?:home|(?i:users))[/\\]|(?i:and settings)",
    lambda found: found.text not in _NO_USER and not _WEB_PAGE.fullmatch(found.text),
)

SHAPES = (
    pattern(
        "email",
        rf"{_LETTER}(?:{_LETTER}|\.|'\w)*@(?:{_LETTER}+\.)+"
        r"(?:[A-Za-z]{2,}\b|(?:[\xd0\xd1][\x80-\xbf]){2,})",
        r'@[^\s"@]+\.(?:[A-Za-z]{2}|[\xd0\xd1])',
        _is_email,
    ),
    pattern(
        "email",
        r"[\w.+-]+ ?[\[(]at[\])] ?(?:[\w-]+(?:\.| ?[\[(]dot[\])] ?))+[A-Za-z]{2,}",
        r"[\[(]at[\])]",
    ),
    pattern(
        "iban",
        r"\b(?:[A-Z]{2}\d\d(?:[ +-]?[A-Z0-9]{4}){2,7}(?:[ +-]?[A-Z0-9]{1,3})?"
        r"|[a-z]{2}\d\d(?: ?[a-z]{4})?(?:\d{10,26}|(?: \d{4}){2,7}(?: \d{1,3})?))\b",
        r"\b(?:[A-Z]{2}\d\d[ +-]?[A-Z0-9]{4}|[a-z]{2}\d\d(?: ?[a-z]{4})?(?:\d{9}| \d{4}))",
        _is_iban,
    ),
    pattern(
        "card",
        rf"\b[2-6]\d{{3}}{_GAP}(?:\d{{4}}{_GAP}\d{{4}}{_GAP}\d{{4}}|\d{{6}}{_GAP}\d{{4,5}})\b"
        r"|\d{14,}",
        rf"\b[2-6]\d{{3}}(?:\d{{10}}|{_GAP}\d{{4}}(?:\d\d|{_GAP}\d{{4}}){_GAP}\d{{4}})"
        r"|[^s]_[2-6]\d{13}",
        _is_card,
    ),
    shape("national_id", r"\b[0-8]\d\d(?:-\d\d-| \d\d )\d{4}\b|\b\d{3}\.\d{3}\.\d{3}-\d\d\b"),
    shape(
        "national_id",
        rf"\b[1-6]\d{{5}}(?:19|20){_BIRTH_DATE}\d{{3}}[\dX]\b|\b{_BIRTH_DATE}-[1-4]\d{{6}}\b",
    ),
    shape("national_id", r"\b[A-Z]{6}\d\d[A-EHLMPR-T]\d\d[A-Z]\d{3}[A-Z]\b"),
    shape("national_id", r"\b[A-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]\b"),
    pattern("ip_address", r"\d+\.\d+\.\d+\.\d+", r"\d\.\d+\.\d+\.\d", _is_public_ipv4),
    pattern(
        "ip_address",
        r"(?i)\b[23][0-9a-f]{3}(?::[0-9a-f]{0,4}){1,6}:[0-9a-f]{1,4}\b",
        r"(?i:\b[23][0-9a-f]{3}:[0-9a-f]*:)",
        _is_ipv6,
    ),
    pattern(
        "mac_address",
        r"(?i)\b[0-9a-f]{2}(?:(?::[0-9a-f]{2}){5}|(?:-[0-9a-f]{2}){5})\b",
        r"(?i:(?:[:-][0-9a-f]{2}){5})",
        _is_whole_mac,
    ),
)


def most_exact(rule: str, value: object) -> str:
    """Return the name for a marker. A key says only "a personal number", and a shape says which."""
    if rule != "personal_number":
        return rule
    text = str(value).encode(errors="surrogatepass")
    found = (each for shape in SHAPES for each in shape.find(text))
    return next((name for start, end, name in found if end - start == len(text)), rule)
