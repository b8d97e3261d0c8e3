"""Phone numbers. Common shapes are matched directly, and phonenumbers knows the other plans."""

import functools
from collections import defaultdict

lazy import phonenumbers

from wakelog.plugin import sheltered
from wakelog_plugins.policies.default.personal import digits_of, shape, stands_alone
from wakelog_plugins.policies.default.rule import Candidate, any_of, lazy_regex, pattern

# Without a country code or a word that announces it, a number is tried in these regions' plans.
_REGIONS = """
    US GB DE FR ES IT PT NL BE CH AT SE NO DK FI IE PL CZ HU RO GR TR RU UA IL AE SA EG NG KE ZA IN
    PK BD CN JP KR TW ID MY PH TH VN AU NZ BR MX AR CO CL
""".split()  # noqa: SIM905

_DATE = lazy_regex(rb"\d\d?([./-])\d\d?\1(?:19|20)\d\d|(?:19|20)\d\d([./-])[01]\d\2[0-3]\d\b")
_AMOUNT = lazy_regex(rb"[1-9]\d{0,2}(?:[ .]\d{3})+|\d+\.\d+|\d{1,3}(?:\.\d{1,3}){3}")
_EXTENSION = lazy_regex(rb"(?:x|ext)\.?\d")
_GROUP = lazy_regex(r"\d+")

_INTERNATIONAL = r"\+ ?\(?[1-9]\d{0,14}\)?(?:[ .+-]?\(\d{1,4}\)\d{0,10})?(?:[ .+/-]\d{1,10}){0,6}"
_WITH_EXIT_CODE = r"\b00[1-9]\d{0,2}[ -]\d{1,4}(?:[ -]\d{2,9}){1,4}"
_WITH_TRUNK = r"(?:\(0[1-9]\d{0,3}\) ?|\b0[1-9]\d{0,3}[ ./+-])\d{2,8}(?:[ .+-]\d{2,4}){0,3}\b"
_GROUPED = r"(?:\b\d{1,3} )?(?:\(\d{1,5}\) ?|\b\d{1,5}[ -])\d{2,8}(?:[ -]\d{2,6}){0,4}\b"
_GROUPED_HINT = r"\d\) ?\d\d[\d -]{4}|\d\d \d[\d -]{5}\d|\b0\d+-\d[\d-]{6}"
_VERBS = any_of("call(?:ed)? text ring reach(?:ed|able)? contact(?:ed)? dial phone whatsapp sms")
_ANNOUNCED = any_of(rf"""
    \b(?i:{_VERBS}(?:\s[a-z]+){{0,2}}\s(?:on|at)|(?:call|dial)(?:\s(?:me|us|back))?:?)\s
    \b(?i:(?:my|his|her|their|our|callback|cell)\s(?:new\s)?(?:number|cell)(?:\sis|:)|hotline:?)\s
""")


def _is_phone(found: Candidate, fewest_digits: int = 9) -> bool:
    if _EXTENSION.match(found.after):
        found = found._replace(after=b"")
    return fewest_digits <= len(digits_of(found.text)) <= 17 and stands_alone(found)


def _is_international(found: Candidate) -> bool:
    """Tell a number with a country code from a signed amount, which is usually shorter."""
    if found.text.startswith(b"+ "):  # This may be a sum, or a line of a diff.
        return _is_phone(found) and not _AMOUNT.match(found.text[2:]) and _is_valid(found.text)
    return _is_phone(found) or (_is_phone(found, 7) and _is_valid(found.text))


def _is_undated(found: Candidate) -> bool:
    return not (_DATE.match(found.text) or lazy_regex(rb"\d[:/-]\Z").search(found.before[-2:]))


def _has_a_trunk_prefix(found: Candidate) -> bool:
    return len(digits_of(found.text)) in (10, 11) and _is_undated(found) and _is_phone(found)


def _is_announced(found: Candidate) -> bool:
    is_short_and_plain = found.text.isdigit() and len(found.text) < 8
    return _is_phone(found, 7) and _is_undated(found) and not is_short_and_plain


def _is_written_as_at_home(found: Candidate) -> bool:
    """Tell whether some region has this number, and groups its digits in just this way."""
    is_marked = found.text.startswith(b"0") or b"(" in found.text
    if not (_is_phone(found, 8 if is_marked else 9) and _is_undated(found)):
        return False
    is_in_a_row = lazy_regex(rb"\d \Z|-\Z").search(found.before[-2:]) or lazy_regex(
        rb" \d|:\d"
    ).match(found.after)
    if is_in_a_row or _AMOUNT.fullmatch(found.text) or not (is_marked or b" " in found.text):
        return False
    groups = _GROUP.findall(found.text.decode())
    if len(groups) < 3 and not is_marked:
        return False
    regions = _regions_by_length().get(len("".join(groups)), ())
    return any(_groups_at_home(_parsed(found.text, region)) == groups for region in regions)


@functools.cache
def _regions_by_length() -> dict[int, list[str]]:
    """Return the regions in which a number, as it is dialled at home, may have so many digits."""
    _load_plans()
    regions = defaultdict(list)
    for region in _REGIONS:
        plan = phonenumbers.PhoneMetadata.metadata_for_region(region)
        assert plan and plan.mobile and plan.fixed_line
        lengths = {*plan.mobile.possible_length, *plan.fixed_line.possible_length}
        for length in lengths | {each + len(plan.national_prefix or "") for each in lengths}:
            regions[length].append(region)
    return regions


@functools.cache
def _load_plans() -> None:
    """The library would otherwise import a region's plan when it first meets one of its numbers."""
    sheltered(lambda: phonenumbers.PhoneMetadata.load_all())


def _parsed(text: bytes, region: str | None) -> phonenumbers.PhoneNumber | None:
    _load_plans()
    try:
        number = phonenumbers.parse(text.decode(), region)
    except phonenumbers.NumberParseException:
        return None
    return number if phonenumbers.is_valid_number(number) else None


def _is_valid(text: bytes) -> bool:
    return _parsed(text, None) is not None


def _groups_at_home(number: phonenumbers.PhoneNumber | None) -> list[str]:
    national = phonenumbers.PhoneNumberFormat.NATIONAL
    return _GROUP.findall(phonenumbers.format_number(number, national)) if number else []


SHAPES = (
    pattern("phone", _INTERNATIONAL, r"\+\(?[1-9]|\+ [1-9]\d* \d", _is_international),
    pattern("phone", _WITH_EXIT_CODE, _WITH_EXIT_CODE, _is_phone),
    pattern(
        "phone",
        r"(?:\b1[ .-])?(?:\([2-9]\d\d\)[ +]?|\b[2-9]\d\d[.-])\d{3}[ .-]\d{4}",
        r"(?:\d\)[ +]?|\b[2-9]\d\d[.-])\d{3}[ .-]\d{4}",
        _is_phone,
    ),
    pattern("phone", _WITH_TRUNK, rf"(?:^|[^-]){_WITH_TRUNK}", _has_a_trunk_prefix),
    shape("phone", r"\(\d\d\) ?9?\d{4}-\d{4}\b|\b8 ?\(9\d\d\) ?\d{3}-\d\d-\d\d\b"),
    shape("phone", r"\b[2-9]\d\d [2-9]\d\d \d{4}\b"),
    pattern("phone", r"wa\.me/(\d{9,15})", r"wa\.me/"),
    pattern(
        "phone",
        rf"{_ANNOUNCED}([+(]*\d(?:[ ()./-]{{0,3}}\d)+)",
        rf"{_ANNOUNCED}[+(\d]",
        _is_announced,
    ),
)
# This rule runs after those for other numbers, which are cheaper and know more.
BY_PLAN = pattern("phone", _GROUPED, _GROUPED_HINT, _is_written_as_at_home)
