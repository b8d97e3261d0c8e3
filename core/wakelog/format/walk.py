"""The walk that copies one value: its limits, and how it reads each type."""

import datetime
import enum
import functools
import math
import uuid
from collections import deque
from collections.abc import Callable
from decimal import Decimal
from pathlib import PurePath
from typing import Any

from wakelog.base.interrupts import raise_if_interrupt
from wakelog.format import jsontext
from wakelog.format.jsontext import LEAST_PLAIN_FLOAT, MAX_SAFE_INTEGER, JsonObject
from wakelog.format.values import (
    MAX_DATA_BYTES,
    Pseudonyms,
    marker,
    truncated,
    well_formed,
)

MAX_DEPTH = 32
MAX_ITEMS = 500_000  # More items could not fit in an event.
MAX_CHARACTERS = 256 * 1024 * 1024
_MAX_INTEGER_BITS = 14_000  # Python refuses to spell more than 4,300 digits.
_SHORT_TEXT = 256
_SMALL_BITS = 63

# This returns the real name of a class, even if its metaclass overrides `__name__`.
class_name: Callable[[type], str] = vars(type)["__name__"].__get__


class _TooLarge(Exception):
    pass


class _NotPlain(Exception):
    pass


class Walk:
    longest_text = MAX_DATA_BYTES

    def __init__(self, pseudonyms: Pseudonyms) -> None:
        self._pseudonyms = pseudonyms
        self._ancestors: set[int] = set()
        self._items = 0
        self.characters = 0
        self.complete = True

    def whole(self, value: Any) -> Any:
        if type(value) is dict or type(value) is list:
            try:
                return self._plain(value)
            except Exception as error:
                raise_if_interrupt(error)
                self._items, self.characters, self.complete = 0, 0, True
        try:
            return self._copy(value)
        except _TooLarge:
            return self._unread("truncated", value)

    def _plain(self, value: Any) -> Any:
        """Copy a tree of plain dicts and lists, as most values are. Give up on any other.

        This keeps its own stack, since a call for each container would cost more than its copy.
        """
        whole, room = [value], MAX_ITEMS
        unread: list[tuple[Any, int]] = [(whole, 0)]
        while unread:
            copy, depth = unread.pop()
            is_dict = type(copy) is dict
            for key, member in copy.items() if is_dict else enumerate(copy):
                if is_dict and not (type(key) is str and len(key) <= _SHORT_TEXT and key.isascii()):
                    raise _NotPlain
                kind = type(member)
                if kind is str:
                    if len(member) > _SHORT_TEXT:
                        copy[key] = self.text(member)
                    elif not member.isascii():
                        member.encode()  # This raises on a lone surrogate.
                elif kind is int:
                    if member.bit_length() > _SMALL_BITS:
                        raise _NotPlain
                elif kind is dict or kind is list:
                    if (room := room - len(member)) < 0 or depth == MAX_DEPTH:
                        raise _NotPlain
                    copy[key] = member = member.copy()
                    unread.append((member, depth + 1))
                elif kind is float:
                    if not LEAST_PLAIN_FLOAT <= abs(member) <= MAX_SAFE_INTEGER:
                        copy[key] = self.real(member)
                    elif member.is_integer():
                        copy[key] = int(member)
                elif kind is not bool and member is not None:
                    raise _NotPlain
        return whole[0]

    def _copy(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:  # Most values are small, and need neither a reader nor counting.
            if len(value) <= _SHORT_TEXT and value.isascii():
                return value
        elif (kind is int and value.bit_length() <= _SMALL_BITS) or kind is bool or value is None:
            return value
        try:
            return _reader_of(kind)(self, value)  # type: ignore[arg-type]
        except _TooLarge:
            raise
        except Exception as error:
            raise_if_interrupt(error)
            return self._unread("unreadable", value)

    def _unread(self, why: str, value: Any) -> JsonObject:
        self.complete = False
        return marker(why, type=class_name(type(value)))

    def _spend(self, items: int = 0, characters: int = 0) -> None:
        self._items += items
        self.characters += characters
        if self._items > MAX_ITEMS or self.characters > MAX_CHARACTERS:
            raise _TooLarge

    def text(self, value: str) -> Any:
        value = str.__str__(value)
        self._spend(characters=len(value))
        if len(value) > self.longest_text:
            return truncated(value, self._pseudonyms)
        if value.isascii() or (escaped := well_formed(value)) == value:
            return value
        return marker("invalid_unicode", text=escaped)

    def integer(self, value: int) -> Any:
        value = int.__int__(value)
        if value.bit_length() > _MAX_INTEGER_BITS:
            return self._unread("truncated", value)
        self._spend(characters=value.bit_length() // 3)
        return value

    def real(self, value: float) -> Any:
        if math.isfinite(value := float.__float__(value)):
            return jsontext.as_number(value)
        if math.isnan(value):
            return marker("nan")
        return marker("infinity" if value > 0 else "-infinity")

    def binary(self, value: bytes | bytearray | memoryview) -> JsonObject:
        """Return a marker. The bytes are not kept, because policies cannot see into them."""
        with memoryview(value) as view:
            self._spend(characters=view.nbytes)
            digest = self._pseudonyms.of_bytes(view if view.c_contiguous else view.tobytes())
            return marker("bytes", size=view.nbytes, digest=digest)

    def member_of_enum(self, value: enum.Enum) -> Any:
        return self._copy(value._value_)

    def spelt(self, value: Any, spell: Callable[[Any], str]) -> Any:
        return self.text(spell(value))

    def opaque_object(self, value: Any) -> JsonObject:
        return self._unread("object", value)

    def container(self, value: Any, read: Callable[[Walk, Any], Any]) -> Any:
        if id(value) in self._ancestors:
            return self._unread("cycle", value)
        if len(self._ancestors) >= MAX_DEPTH:
            return self._unread("too_deep", value)
        self._ancestors.add(id(value))
        try:
            return read(self, value)
        finally:
            self._ancestors.discard(id(value))

    def items(self, value: Any, base: Any) -> list[Any]:
        self._spend(items=base.__len__(value))
        items = [self._copy(item) for item in list(base.__iter__(value))]
        return sorted(items, key=jsontext.canonical) if base in (set, frozenset) else items

    def members(self, value: dict[Any, Any]) -> JsonObject:
        self._spend(items=dict.__len__(value))
        copy: JsonObject = {}
        for key, member in list(dict.items(value)):
            name = self._copy(key)
            if type(name) is not str:
                name = jsontext.encode(name).decode()
            while name in copy:  # Different keys, such as 1 and "1", can give the same name.
                name = f"{name}#{len(copy)}"
            copy[name] = self._copy(member)
        return copy

    def fields(self, value: Any, names: tuple[str, ...]) -> JsonObject:
        return self.members({name: object.__getattribute__(value, name) for name in names})


_Reader = Callable[[Walk, Any], Any]

_SCALARS: dict[type | tuple[type, ...], _Reader] = {
    enum.Enum: Walk.member_of_enum,
    str: Walk.text,
    int: Walk.integer,
    float: Walk.real,
    (bytes, bytearray, memoryview): Walk.binary,
}
_SPELLINGS: dict[type, Callable[[Any], str]] = {
    datetime.datetime: datetime.datetime.isoformat,
    datetime.date: datetime.date.isoformat,
    datetime.time: datetime.time.isoformat,
    datetime.timedelta: datetime.timedelta.__str__,
    Decimal: Decimal.__str__,
    uuid.UUID: uuid.UUID.__str__,
    PurePath: PurePath.__str__,
}


@functools.lru_cache(maxsize=1024)
def _reader_of(kind: type) -> _Reader:
    """Return the reader for a type. It uses base classes, so a subclass's methods never run."""
    for base, reader in _SCALARS.items():
        if issubclass(kind, base):
            return reader
    for base, spell in _SPELLINGS.items():
        if issubclass(kind, base):
            return functools.partial(Walk.spelt, spell=spell)
    read = _container_reader_of(kind)
    return Walk.opaque_object if read is None else functools.partial(Walk.container, read=read)


def _container_reader_of(kind: type) -> _Reader | None:
    if (names := _field_names(kind)) is not None:
        return functools.partial(Walk.fields, names=names)
    if issubclass(kind, dict):
        return Walk.members
    for base in (list, tuple, set, frozenset, deque):
        if issubclass(kind, base):
            return functools.partial(Walk.items, base=base)
    return None


def _field_names(kind: Any) -> tuple[str, ...] | None:
    """Return a record class's field names, or None for any other class.

    Fields that are hidden from `repr` are left out, because they are often secrets.
    """
    if hasattr(kind, "__dataclass_fields__"):
        import dataclasses

        return tuple(field.name for field in dataclasses.fields(kind) if field.repr)
    if hasattr(kind, "__pydantic_fields__"):
        return tuple(name for name, field in kind.__pydantic_fields__.items() if field.repr)
    if hasattr(kind, "__attrs_attrs__"):
        return tuple(field.name for field in kind.__attrs_attrs__ if field.repr)
    names = getattr(kind, "_fields" if issubclass(kind, tuple) else "__struct_fields__", None)
    return None if names is None else tuple(names)
