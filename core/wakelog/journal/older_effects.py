"""Which effects a journal had from release 0.1.0, whose ids rest on other spellings.

A journal takes stock once, before its first guarded call. Later calls then try many spellings of
a key without reading the store for each, and try none if the stock is empty.
"""

import bisect
from collections.abc import Iterable

import msgspec

from wakelog.journal import entries
from wakelog.journal.store import Store

_MARK_BYTES = 4


class OlderEffects(msgspec.Struct, frozen=True):
    marks: bytes = b""  # The end of each effect's id, in order.
    tenanted: frozenset[str] = frozenset()  # The entries of the tools that had tenants.

    def may_hold(self, effect_id: str) -> bool:
        mark, starts = _mark_of(effect_id), range(0, len(self.marks), _MARK_BYTES)
        place = bisect.bisect_left(starts, mark, key=self._mark_at)
        return self._mark_at(place * _MARK_BYTES) == mark

    def joined(self, other: OlderEffects) -> OlderEffects:
        marks = (
            each._mark_at(start)
            for each in (self, other)
            for start in range(0, len(each.marks), _MARK_BYTES)
        )
        return OlderEffects(_packed(marks), self.tenanted | other.tenanted)

    def _mark_at(self, start: int) -> bytes:
        return self.marks[start : start + _MARK_BYTES]


_decode = msgspec.json.Decoder(OlderEffects).decode
_encode = msgspec.json.Encoder(order="deterministic").encode


def found_in(store: Store) -> OlderEffects:
    """Read the stock, or else take it, and write nothing."""
    if held := entries.fetch(store, entries.OLDER_EFFECTS):
        return _decode(held)
    marks = _packed(_mark_of(name) for name, _ in store.entries(entries.EFFECT))
    return OlderEffects(marks, frozenset(name for name, _ in store.entries(entries.TENANTED)))


def kept_in(store: Store) -> OlderEffects:
    """Return the stock, which the first process to ask for it writes down."""
    name = entries.OLDER_EFFECTS
    held = entries.fetch(store, name) or entries.swap(store, name, None, _encode(found_in(store)))
    return _decode(held or b"")


def copy(source: Store, target: Store) -> None:
    added = found_in(source)
    kept_in(target)
    entries.update(
        target, entries.OLDER_EFFECTS, lambda held: _encode(_decode(held or b"").joined(added))
    )


def _mark_of(effect_id: str) -> bytes:
    return bytes.fromhex(effect_id[-2 * _MARK_BYTES :])


def _packed(marks: Iterable[bytes]) -> bytes:
    return b"".join(sorted(set(marks)))
