"""The spellings under which release 0.1.0 may have recorded a key that is equal to today's.

That release spelt a key as it spelt a captured value, so a number kept its zeros and an instant
its zone. It stored only a digest, so the spellings can be tried but not listed.
"""

import itertools
import math
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

from wakelog.format.snapshot import as_json
from wakelog.format.values import UNKEYED

_MAX_PLACES, _MAX_PARTS, _MAX_COMBINATIONS = 8, 32, 5000
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,39})(\.[0-9]{0,39}[1-9])?")
_INSTANT = re.compile(r"[0-9-]{10}T[0-9:.]{8,15}\+00:00")
_ODD_HOURS = (-9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 8.75, 9.5, 10.5, 12.75, 13.75)
_ZONES = [timezone(timedelta(hours=hours)) for hours in (*range(-12, 15), *_ODD_HOURS)]


def as_given(key: Any) -> list[Any]:
    """Return the spelling of this very key, unless that release would have refused it."""
    captured, is_complete = as_json(key, UNKEYED)
    return [_refilled(captured, map(str, _parts(captured)))] if is_complete else []


def of_equal_keys(spelling: Any, kept: Collection[str] = ()) -> Iterator[Any]:
    """Yield today's spelling with its numbers and instants in other forms, but for those `kept`."""
    parts = list(itertools.islice(_parts(spelling), _MAX_PARTS + 1))
    if len(parts) > _MAX_PARTS:
        return
    forms = [[part] if part in kept else _forms_of(str(part)) for part in parts]
    choices = [forms]
    if math.prod(map(len, forms)) > _MAX_COMBINATIONS:  # Then one part differs at a time.
        plain = [each[:1] for each in forms]
        choices = [[*plain[:at], each, *plain[at + 1 :]] for at, each in enumerate(forms)]
    for choice in choices:
        for combination in itertools.product(*choice):
            yield _refilled(spelling, iter(combination))


def _forms_of(part: str) -> list[str]:
    forms = [part]
    if _NUMBER.fullmatch(part):
        number, places = Decimal(part), len(part.partition(".")[2])
        forms += [str(Decimal(f"{number:.{each}f}")) for each in range(places, _MAX_PLACES + 1)]
        if Decimal(shortest := str(number.normalize())) == number:
            forms.append(shortest)
    elif _INSTANT.fullmatch(part):
        with suppress(ValueError, OverflowError):
            forms += [datetime.fromisoformat(part).astimezone(zone).isoformat() for zone in _ZONES]
    return list(dict.fromkeys(forms))


def _parts(spelling: Any) -> Iterator[Any]:
    if isinstance(spelling, dict | list):
        for member in spelling.values() if isinstance(spelling, dict) else spelling:
            yield from _parts(member)
    else:
        yield spelling


def _refilled(spelling: Any, parts: Iterator[str]) -> Any:
    if isinstance(spelling, dict):
        return {name: _refilled(member, parts) for name, member in spelling.items()}
    if isinstance(spelling, list):
        return [_refilled(item, parts) for item in spelling]
    return next(parts)
