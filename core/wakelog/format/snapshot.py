"""Copies a user's values into JSON at the call, in bounded time and without running their code.

What JSON or a trace cannot hold becomes a marker. Nothing here raises, and nothing calls `repr`.
"""

from typing import Any

from wakelog.format.jsontext import JsonObject
from wakelog.format.values import LARGE_BYTES, MAX_DATA_BYTES, Pseudonyms, without_large_parts
from wakelog.format.walk import MAX_CHARACTERS, Walk

ATOMS = frozenset({str, int, bool, type(None)})


def are_short(members: JsonObject, room: int) -> bool:
    """Tell whether no value can change, and their texts have fewer than `room` characters."""
    for value in members.values():
        if type(value) is str:
            room -= len(value)
        elif type(value) not in ATOMS:
            return False
    return room > 0


def copied(members: JsonObject, pseudonyms: Pseudonyms) -> JsonObject:
    """Copy named values, each within its own limits. Values that cannot change need no copy."""
    if are_short(members, MAX_DATA_BYTES):
        return members
    return {name: _captured(each, pseudonyms) for name, each in members.items()}


def _captured(value: Any, pseudonyms: Pseudonyms) -> Any:
    copy = (walk := Walk(pseudonyms)).whole(value)
    return without_large_parts(copy, pseudonyms) if walk.characters > LARGE_BYTES else copy


def pseudonym_of(value: Any, pseudonyms: Pseudonyms) -> str | None:
    """Return None if a part of the value cannot be read, since unequal values would look equal."""
    if type(value) is str:
        is_large = len(value) > MAX_DATA_BYTES
        return pseudonyms.of_large(value) if is_large else pseudonyms.of_text(value)
    if type(value) is int and value.bit_length() < 64:
        return pseudonyms.of_bytes(b"%d" % value)
    walk = Walk(pseudonyms)
    copy = walk.whole(value)
    if not walk.complete:
        return None
    return pseudonyms.of_large(copy) if walk.characters > LARGE_BYTES else pseudonyms(copy)


def as_json(value: Any, pseudonyms: Pseudonyms) -> tuple[Any, bool]:
    """Return a copy of the value, and whether all of it could be read."""
    walk = Walk(pseudonyms)
    return walk.whole(value), walk.complete


def as_long_json(value: Any, pseudonyms: Pseudonyms) -> Any:
    """Return a copy for content, whose texts need not fit in an event."""
    walk = Walk(pseudonyms)
    walk.longest_text = MAX_CHARACTERS
    return walk.whole(value)
