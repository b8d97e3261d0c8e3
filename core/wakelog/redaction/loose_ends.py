"""Removes the end of an answer that was cut, if that may be the first part of a secret.

A policy knows a secret by its whole shape, so it would let the first part through.
"""

import re
import string
from collections.abc import Callable
from typing import Any

from wakelog.format.replies import ARGUMENT_KEYS, TEXT_KEYS
from wakelog.redaction.markers import REDACTED, redacted

_MARKER = redacted("cut")
_IN_A_SECRET = string.ascii_letters + string.digits + string.punctuation.replace('"', "")
_WORD = r"(?:[A-Za-z][a-z]{0,19}|[A-Z]{2,5})"
_PLAIN = re.compile(rf".{{0,4}}|[^\w@]*+(?:{_WORD}(?:['-]{_WORD})?)?\d{{0,4}}[^\w@]*+")
_GROUPS = re.compile(r"(?<![A-Za-z\d])[+(A-Z]{0,4}(?:\d[A-Z ()+./-]*+){5,}\Z")  # As on a card.
_LONGEST_GROUPS = 64
_CONTEXT = 400
_GOING_ON = "X7q2k9w4"  # This makes a word look like a password, but too short to look random.

type Scrub = Callable[[str], str]


def without_loose_ends(value: Any, scrub: Scrub, key: str = "") -> Any:
    """`value` is a message or a reply that has been scrubbed. Arguments that parse are whole."""
    if isinstance(value, str):
        return _tied_off(value, scrub) if key in TEXT_KEYS | ARGUMENT_KEYS else value
    if key in ARGUMENT_KEYS:
        return value
    if isinstance(value, dict):
        return {name: without_loose_ends(each, scrub, name) for name, each in value.items()}
    return [without_loose_ends(each, scrub) for each in value] if type(value) is list else value


def _tied_off(text: str, scrub: Scrub) -> str:
    start = len(text.rstrip(_IN_A_SECRET))
    for marker in REDACTED.finditer(text, start):
        start = marker.end()
    groups = _GROUPS.search(text, max(len(text) - _LONGEST_GROUPS, 0))
    if groups and groups.start() <= start:
        return text[: groups.start()] + _MARKER
    word = text[start:]
    if not word or (_PLAIN.fullmatch(word) and not _is_announced(text, scrub)):
        return text
    return text[:start] + _MARKER


def _is_announced(text: str, scrub: Scrub) -> bool:
    """Tell whether the words before the last one would make it a secret, had it gone on."""
    return text[-1].isalnum() and not scrub(text[-_CONTEXT:] + _GOING_ON).endswith(_GOING_ON)
