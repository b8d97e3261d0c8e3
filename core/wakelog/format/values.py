"""Markers, which stand for values that a trace cannot hold, and the pseudonyms of values."""

import hashlib
from collections.abc import Iterator
from typing import Any

from wakelog.format import jsontext
from wakelog.format.jsontext import JsonObject
from wakelog.format.trace import MAX_EVENT_BYTES

MARKER_KEY = "$wakelog"
FAILURE_KEY = "redaction_failed"  # This payload key replaces the data that a policy failed on.
PSEUDONYM_PATTERN = "ps_[0-9a-f]{16}"

# The limit for user data. The rest of an event is its identity, whose names have a bounded length.
MAX_DATA_BYTES = MAX_EVENT_BYTES - 32 * 1024
LARGE_BYTES = 4 * MAX_DATA_BYTES  # A value above this size is never encoded whole.
PIECE_CHARACTERS = 64 * 1024  # A long text is hashed in pieces of this length.
_RECENT_TEXTS, _RECENT_CHARACTERS = 64, 128


class Pseudonyms:
    """Keyed hashes that are equal for equal values within one run, and differ between runs."""

    def __init__(self, key: bytes, run_id: str) -> None:
        run_key = hashlib.blake2b(jsontext.encode(run_id), key=hashlib.blake2b(key).digest())
        self._hasher = hashlib.blake2b(key=run_key.digest(), digest_size=8)
        self._recent: dict[str, str] = {}

    def __call__(self, value: Any) -> str:
        """Return the pseudonym of a JSON value."""
        return self.of_bytes(jsontext.canonical(value))

    @property
    def check(self) -> str:
        """Return a token that shows whether two keys are equal. No JSON value has this hash."""
        return self.of_bytes(b"check")

    def of_text(self, text: str) -> str:
        """Short texts are remembered, since a run passes the same ids to call after call."""
        if (pseudonym := self._recent.get(text)) is None:
            pseudonym = self.of_bytes(jsontext.encode(text))
            if len(text) <= _RECENT_CHARACTERS:
                if len(self._recent) >= _RECENT_TEXTS:
                    self._recent.clear()
                self._recent[text] = pseudonym
        return pseudonym

    def of_large(self, value: Any) -> str:
        """Return the same pseudonym more slowly, in memory that does not grow with the value."""
        hasher = self._hasher.copy()
        for piece in _canonical_pieces(value):
            hasher.update(piece)
        return f"ps_{hasher.hexdigest()}"

    def of_bytes(self, data: bytes | memoryview) -> str:
        hasher = self._hasher.copy()
        hasher.update(data)
        return f"ps_{hasher.hexdigest()}"


# These pseudonyms are for values that belong to no run, and are the same everywhere.
UNKEYED = Pseudonyms(b"", "")


def utf8_pieces(text: str) -> Iterator[bytes]:
    """Yield the UTF-8 of `well_formed(text)`, a little at a time."""
    return (piece.encode(errors="backslashreplace") for piece in _pieces(text))


def _canonical_pieces(value: Any) -> Iterator[bytes]:
    if isinstance(value, str):
        yield b'"'
        yield from (jsontext.encode(piece)[1:-1] for piece in _pieces(value))
        yield b'"'
    elif isinstance(value, list) and value and not _are_numbers(value):
        for index, item in enumerate(value):
            yield b"," if index else b"["
            yield from _canonical_pieces(item)
        yield b"]"
    elif isinstance(value, dict) and value:
        for index, key in enumerate(jsontext.in_canonical_order(value)):
            yield (b"," if index else b"{") + jsontext.encode(key) + b":"
            yield from _canonical_pieces(value[key])
        yield b"}"
    else:
        yield jsontext.canonical(value)


def _are_numbers(items: list[Any]) -> bool:
    return {int, float}.issuperset(map(type, items))


def _pieces(text: str) -> Iterator[str]:
    return (text[at : at + PIECE_CHARACTERS] for at in range(0, len(text), PIECE_CHARACTERS))


def well_formed(text: str) -> str:
    """Return `text` with each lone surrogate spelt as an escape."""
    return text.encode(errors="backslashreplace").decode()


def marker(why: str, **facts: Any) -> JsonObject:
    return {MARKER_KEY: why, **facts}


def truncated(value: Any, pseudonyms: Pseudonyms) -> JsonObject:
    """Return the marker for a JSON value that is too large. No part of the value is kept."""
    size = sum(map(len, utf8_pieces(value))) if isinstance(value, str) else _size_of(value)
    digest = pseudonyms.of_large(value)
    return marker("truncated", type=type(value).__name__, size=size, digest=digest)


def without_large_parts(value: Any, pseudonyms: Pseudonyms) -> Any:
    """Replace the parts that no event could hold, and never encode the whole value to find them."""
    if _size_of(value) <= MAX_DATA_BYTES:
        return value
    if isinstance(value, dict):
        rest = {key: without_large_parts(member, pseudonyms) for key, member in value.items()}
        if _size_of(rest) <= LARGE_BYTES:
            return rest
    return truncated(value, pseudonyms)


def _size_of(value: Any) -> int:
    return sum(map(len, _canonical_pieces(value)))


def fitted(data: JsonObject, pseudonyms: Pseudonyms, limit: int = MAX_DATA_BYTES) -> JsonObject:
    """Return `data` cut down to `limit` bytes, by replacing its largest members with markers.

    A nested object loses its own members first, and is replaced whole only if that is not enough.
    """
    excess = len(jsontext.encode(data)) - limit
    if excess <= 0:
        return data
    data = dict(data)
    sizes = {key: len(jsontext.encode(member)) for key, member in data.items()}
    for key in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if excess <= 0 or sizes[key] < _WORTH_TRUNCATING_BYTES:
            break
        data[key] = _shrunk(data[key], sizes[key] - excess, pseudonyms)
        excess -= sizes[key] - len(jsontext.encode(data[key]))
    return data


_WORTH_TRUNCATING_BYTES = 1024


def _shrunk(value: Any, limit: int, pseudonyms: Pseudonyms) -> JsonObject:
    if isinstance(value, dict):
        smaller = fitted(value, pseudonyms, limit)
        if len(jsontext.encode(smaller)) <= max(limit, _WORTH_TRUNCATING_BYTES):
            return smaller
    return truncated(value, pseudonyms)
