"""Tells code from a secret, where a name such as `token` is assigned something unquoted.

A settings file has unquoted secrets too, so an expression or its surroundings must show the code.
"""

import re

from wakelog_plugins.policies.default import randomness
from wakelog_plugins.policies.default.rule import any_of, lazy_regex


def _compiled(regex: str) -> re.Pattern[bytes]:
    return lazy_regex(regex.encode())


_PATH = r"[$@&*!]{0,2}[A-Za-z_]\w*(?:(?:\??\.|->|::)[#$]?[A-Za-z_]\w*)*"
_REFERENCE = _compiled(rf"({_PATH})[!?]?")
_APPLIED = _compiled(
    rf"({_PATH})(?:->|!)?[(\[<{{]"
    r"(?:[-+:\d]*[\])].*|[A-Za-z_.:$@*&]*(?:[-+,)\]>}=(\[<].*)?|[a-z]?\\*[\"'].*)"
)
_TYPES = any_of(r"""
    (?:[&*]|\[\])?(?:str|[sS]tring|bytes?|int|bool(?:ean)?|number|[aA]ny|object|char)(?:\[\])?
    &'[a-z]+ &mut undef SecretStr
""")
_KEYWORDS = any_of("await new lambda function async typeof yield delete shift if not match try")
_OPENING = _compiled(
    rf"{_TYPES}(?:[\s,;)?=|]|$)|{_KEYWORDS}[ ;(]|\$?[({{\[]+(?:\s*$|\s*\n)|\$\([A-Za-z]|\$\{{\{{"
    r"|<%|=+ |\([A-Za-z_ ,.*]*[,)(] ?[ \w=]|\{ ?\.\.\.|!(?:Ref|Sub|GetAtt|secret|vault|ENV) "
)
_LITERAL = _compiled(r"\{ ?[A-Za-z_]+[:,] |[(\[][A-Za-z_.]+[ (]")
_DECLARED = _compiled(
    r"(?:\b(?:const|let|var|val|my|mut|final|auto|pub|private|readonly|String|string) |[$@]|->)\Z"
)
_OBJECTS = _compiled(
    r"(?:self|this|os|process|settings|config|cfg|conf|args|opts|options|params|props|req|request"
    r"|res|response|ctx|env|data|var|local|module|user)(?:\.|->)"
)
_ABOUT_SECRETS = _compiled(r"(?i)token|passw|pwd|secret|key|cred|auth|cookie")
# A variable or a member that holds a secret has a name like this, and a secret seldom does.
_HOLDS_A_SECRET = _compiled(
    r"(?:[a-z_]*_)?(?:token|key|credentials?)|[a-z_.]+\.(?:password|secret)"
)
_GOES_ON = _compiled(r"[,;](?:\s|\Z)|\)| \}| (?:\|\|?|&&|\?\??|\+|=+|!==?|or|if|is|as) ")


def is_code(name: str, text: bytes, name_start: int, start: int, end: int) -> bool:
    """Tell whether the unquoted value between `start` and `end` is an expression or a type."""
    value, after = text[start:end], text[end : end + 6]
    is_spaced = text[max(start - 2, 0) : start] == b"= "
    is_declared = name.startswith(("self.", "this.")) or bool(
        _DECLARED.search(text, max(name_start - 10, 0), name_start)
    )
    if _OPENING.match(text, start, start + 80) or (is_spaced and _LITERAL.match(text, start)):
        return True
    if is_applied(value):
        return True
    if not (_REFERENCE.fullmatch(value) and _is_wordy(value)):
        return False
    is_unpacked = is_spaced and text.endswith(b", ", 0, name_start) and value.islower()
    if (
        is_declared
        or (is_unpacked and not lazy_regex(rb"\d").search(value))
        or _OBJECTS.match(value)
        or b"->" in value
        or b"::" in value
    ):
        return True
    goes_on, is_related = bool(_GOES_ON.match(after)), bool(_ABOUT_SECRETS.search(value))
    if _HOLDS_A_SECRET.fullmatch(value) and (is_spaced or goes_on or after[:1] == b"}"):
        return True
    if value.startswith((b"$", b"&", b"*")):
        return goes_on or is_related
    if lazy_regex(rb"\d").search(value) or (after[:1] == b";" and text[start - 1 : start] == b"="):
        return False
    if b"." in value:
        return goes_on or (is_spaced and (is_related or not name.lower().endswith("password")))
    is_compound = lazy_regex(rb"[a-z][A-Z]|_").search(value) is not None
    if goes_on:
        is_annotated = text[max(start - 2, 0) : start] == b": " and value[:1].isupper()
        is_type = is_annotated and (after[:2] in (b" |", b" =") or name.endswith("token"))
        return is_type or value.decode().lower() == name.lower() or (is_compound and is_related)
    return is_spaced and is_compound and value.decode() == name.rpartition(".")[2]


def is_applied(value: bytes) -> bool:
    """Tell whether the value is a call, a subscript or a generic type, up to its first space."""
    applied = _APPLIED.fullmatch(value)
    return applied is not None and _is_wordy(applied[1])


def _is_wordy(path: bytes) -> bool:
    """Tell whether a programmer may have chosen these identifiers."""
    words = lazy_regex(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+").findall(path)
    is_choppy = len(words) > 2 and sum(map(len, words)) < 2.5 * len(words)
    return not is_choppy and not randomness.is_opaque(path)
