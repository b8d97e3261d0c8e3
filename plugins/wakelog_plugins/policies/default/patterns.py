"""What secrets and personal data look like in text, as RE2 patterns: time is linear in size."""

from collections.abc import Callable
from dataclasses import dataclass

from wakelog_plugins.policies.default import keys


@dataclass(frozen=True)
class Pattern:
    """The last group that matched is what gets replaced.

    `hint` must match the JSON text of any string that `regex` matches; it is what the gate runs.
    `accepts` gets the first group, and can turn a match down.
    """

    rule: str
    regex: str
    hint: str
    accepts: Callable[[str], bool] = bool


def _shape(rule: str, shape: str, accepts: Callable[[str], bool] = bool) -> Pattern:
    """For a value that is made only of characters which JSON does not escape."""
    return Pattern(rule, rf"\b({shape})", shape, accepts)


def _passes_luhn(text: str) -> bool:
    digits = [int(char) for char in reversed(text) if char.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * d, 10)) for d in digits[1::2])) % 10 == 0


def _passes_mod_97(text: str) -> bool:
    text = text.replace(" ", "")
    return int("".join(str(int(char, 36)) for char in text[4:] + text[:4])) % 97 == 1


_VENDOR_KEYS = (
    r"sk-(?:live|test|proj|ant)-[\w-]{8,}|sk-[A-Za-z0-9]{20}[\w-]*",
    r"[sr]k_(?:live|test)_\w{10,}|whsec_\w{20,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}",
    r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,}|glpat-[\w-]{20,}",
    r"xox[abeprs]-[\w-]{10,}",
    r"AIza[\w-]{35}|ya29\.[\w.-]{30,}",
    r"hf_[A-Za-z0-9]{30,}|npm_[A-Za-z0-9]{36}|pypi-[\w-]{50,}",
)
_KEY = rf"[\w.-]*{keys.HINT}[\w.-]*"
_VALUE = r"""\\*"([^"\\]+)|\\*'([^'\\]+)|([^\s"'\\&;,]+)"""

PATTERNS = (
    _shape("api_key", "|".join(_VENDOR_KEYS)),
    _shape("jwt", r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"),
    Pattern(
        "private_key",
        r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY.*?(?:END [A-Z ]*PRIVATE KEY[A-Z ]*-----|$))",
        "PRIVATE KEY",
    ),
    Pattern("authorization", r"\b(?i:bearer) +([\w.~+/=-]{16,})", "(?i:bearer) "),
    Pattern(
        "authorization",
        r"""(?i:authorization)[\\"']*\s*[:=]\s*[\\"']*\w+ +([^\s"'\\]+)""",
        "(?i:authorization)",
    ),
    Pattern("cookie", r"""(?i:cookie): *([^\r\n"']+)""", "(?i:cookie):"),
    Pattern("url_password", r"://[^\s:/@]*:([^\s/]+)@", "://.*@"),
    Pattern("url_query", r"""[?&][\w.\[\]-]+=([^\s&#"'<>\\]{12,})""", r"[?&][\w.\[\]-]+="),
    Pattern(
        "secret",
        rf"""({_KEY})[\\"']*\s*[:=]\s*(?:{_VALUE})""",
        keys.HINT,
        keys.is_sensitive,
    ),
    Pattern("secret", rf"--({_KEY}) +(?:{_VALUE})", keys.HINT, keys.is_sensitive),
    _shape("email", r"[\w.%+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,}\b"),
    Pattern(
        "card",
        r"(?:^|[^\w.-])([3-6]\d{14,15}|[3-6]\d{3}[ -]\d{4,6}[ -]\d{4,5}(?:[ -]\d{4})?)(?:$|[^\w-])",
        r"[3-6]\d{3}[ -]?\d{4,6}[ -]?\d{4}",
        _passes_luhn,
    ),
    _shape("iban", r"[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){3,7}(?: ?[A-Z0-9]{1,3})?\b", _passes_mod_97),
    Pattern(
        "home_path",
        r"""(?:^|[^\w.])(?:/home/|/Users/|[A-Za-z]:\\+Users\\+)([^\s/\\"']+)""",
        r"/home/|/Users/|\\Users\\",
    ),
)
