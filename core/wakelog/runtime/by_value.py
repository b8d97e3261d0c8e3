"""Spells a key or an argument so that equal values, and only those, have equal spellings.

Capture leaves out hidden fields and keeps a number's form. This does neither: `Decimal("10.50")`,
`10.5` and `"10.5"` are one value, as are `17` and `"17"`, and one instant in two zones.
"""

import dataclasses
import datetime
import enum
import hashlib
import numbers
import uuid
from collections import deque
from collections.abc import Iterable, Mapping, Set
from decimal import Decimal
from pathlib import PurePath
from typing import Any

from wakelog.base.interrupts import raise_if_interrupt
from wakelog.format import jsontext
from wakelog.format.values import utf8_pieces
from wakelog.format.walk import MAX_DEPTH, MAX_ITEMS, class_name
from wakelog.runtime.injected import is_frameworks_record, without_frameworks_part

LIVE = {"$live": True}
_MAX_DIGITS = 4000
_LONG_TEXT = 4096


class Unreadable(Exception):
    """The message names the part of a value that cannot be compared, but does not quote it."""


def spelt(value: Any, *, skips_live: bool = False, reads_all: bool = False) -> Any:
    """Return JSON whose leaves are text or null. With `skips_live`, live parts become `LIVE`.

    With `reads_all`, a record's fields count even if its own `==` leaves them out.
    """
    return _Speller(skips_live, reads_all).spell(value, 0)


def texts_in(value: Any) -> set[str]:
    """Return the parts of a value that are text in themselves, and not by their spelling."""
    speller = _Speller(skips_live=True, reads_all=False)
    speller.texts = set()
    speller.spell(value, 0)
    return speller.texts


def is_blank(spelling: Any) -> bool:
    """Tell whether a spelling holds nothing but null, white space and empty containers."""
    if isinstance(spelling, dict | list):
        return all(map(is_blank, spelling.values() if isinstance(spelling, dict) else spelling))
    return spelling is None or not spelling.strip()


class _Speller:
    texts: set[str] | None = None

    def __init__(self, skips_live: bool, reads_all: bool) -> None:
        self._reads_all = reads_all
        self._skips_live = skips_live
        self._items_left = MAX_ITEMS

    def spell(self, value: Any, depth: int) -> Any:
        self._items_left -= 1
        try:
            if depth > MAX_DEPTH or self._items_left < 0:
                raise Unreadable("a cycle, or too many items")
            return self._spell(value, depth + 1)
        except Exception as error:
            raise_if_interrupt(error)
            is_over_limit = depth > MAX_DEPTH or self._items_left < 0
            if self._skips_live and not (is_over_limit and depth):
                return LIVE
            self._items_left = -1  # The whole value is given up, and not each branch in turn.
            if isinstance(error, Unreadable):
                raise
            raise Unreadable(f"a {class_name(type(value))} that cannot be read") from error

    def _spell(self, value: Any, depth: int) -> Any:
        if value is None:
            return None
        if isinstance(value, enum.Enum):
            return self.spell(value.value, depth)
        if isinstance(value, str):
            if self.texts is not None:
                self.texts.add(str.__str__(value))
            is_short = len(value) <= _LONG_TEXT
            return str.__str__(value) if is_short else _digested("$text", utf8_pieces(value))
        if isinstance(value, numbers.Integral | float | Decimal):
            return self._number(value)
        if isinstance(value, bytes | bytearray | memoryview):
            return _digested("$bytes", [value])
        if isinstance(value, datetime.datetime) and value.utcoffset() is not None:
            return value.astimezone(datetime.UTC).isoformat()
        if isinstance(value, datetime.date | datetime.time):
            return value.isoformat()
        if isinstance(value, datetime.timedelta | uuid.UUID | PurePath):
            return str(value)
        if isinstance(value, list | tuple | deque):
            items = [self.spell(item, depth) for item in value]
            is_history = self._skips_live and items and all(item is LIVE for item in items)
            return LIVE if is_history else items  # A conversation is longer at each retry.
        if isinstance(value, Set):
            return sorted((self.spell(item, depth) for item in value), key=jsontext.canonical)
        if hasattr(type(value), "get_secret_value"):  # Pydantic's secrets all look alike.
            return self.spell(value.get_secret_value(), depth)
        if not isinstance(value, Mapping):
            return self._members(_fields_of(value, self._reads_all), depth)
        members = without_frameworks_part(value) if self._skips_live else value
        return LIVE if members is None else self._members(members, depth)

    def _members(self, value: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        members = {}
        for key, member in value.items():
            if not isinstance(name := self.spell(key, depth), str):
                name = jsontext.canonical(name).decode()
            if name in members and not self._skips_live:
                raise Unreadable("a mapping with two keys that are spelt alike")
            members[name] = self.spell(member, depth)
        return members

    def _number(self, value: Any) -> str:
        if isinstance(value, numbers.Integral) or (isinstance(value, float) and value.is_integer()):
            return str(int(value))
        number = Decimal(float.__repr__(value)) if isinstance(value, float) else value
        if not number.is_finite() or abs(number.adjusted()) > _MAX_DIGITS:
            if self._skips_live:
                return str(number)
            raise Unreadable("a number that is not finite, or has thousands of digits")
        whole, _, fraction = f"{number:f}".partition(".")
        return f"{whole}.{fraction.rstrip('0')}".removesuffix(".") if number else "0"


def _fields_of(record: Any, reads_all: bool) -> dict[str, Any]:
    """Return the fields that the record's own `==` compares, or else all of them."""
    kind = type(record)
    if is_frameworks_record(kind):
        raise Unreadable(f"a framework's {class_name(kind)}")
    if hasattr(kind, "__pydantic_fields__") and not dataclasses.is_dataclass(kind):
        return dict(record) | (record.__pydantic_private__ or {})
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind) if field.compare or reads_all]
    elif hasattr(kind, "__attrs_attrs__"):
        names = [field.name for field in kind.__attrs_attrs__ if field.eq or reads_all]
    elif hasattr(kind, "__struct_fields__"):
        names = kind.__struct_fields__
    else:
        raise Unreadable(f"a live object, of the class {class_name(kind)}")
    return {name: getattr(record, name) for name in names}


def _digested(sort: str, pieces: Iterable[bytes | bytearray | memoryview]) -> dict[str, str]:
    hasher = hashlib.sha256()
    for piece in pieces:
        hasher.update(piece)
    return {sort: hasher.hexdigest()}
