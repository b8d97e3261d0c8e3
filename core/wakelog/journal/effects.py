"""What the journal knows of each guarded effect. These entries outlive every run and archive."""

from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec.structs import replace

from wakelog.errors import NotFound
from wakelog.journal import entries
from wakelog.journal.store import Store


class Effect(msgspec.Struct, frozen=True, omit_defaults=True):
    state: Literal["in_flight", "unknown", "applied", "not_applied"]
    tool_ref: str
    run_id: str  # Of the last attempt.
    since: float  # When it came into this state, in seconds since 1970.
    owner: str = ""  # While in flight: the store's identity, a space, and a number used once.
    by_operator: bool = False

    @property
    def text(self) -> bytes:
        return msgspec.json.encode(self)

    def is_live(self, store: Store) -> bool:
        return self.state == "in_flight" and store.is_alive(self.owner.partition(" ")[0])

    def as_of(self, state: Literal["unknown", "applied", "not_applied"], now: float) -> "Effect":
        return replace(self, state=state, since=now, owner="", by_operator=False)


decode = msgspec.json.Decoder(Effect).decode


def listed(store: Store, prefix: str = "") -> Iterator[tuple[str, Effect]]:
    for name, text in store.entries(entries.EFFECT + prefix):
        yield name.removeprefix(entries.EFFECT), decode(text)


def in_doubt(store: Store) -> Iterator[tuple[str, Effect]]:
    """Those whose attempt failed, or died."""
    return ((name, effect) for name, effect in listed(store) if is_in_doubt(effect, store))


def is_in_doubt(effect: Effect, store: Store) -> bool:
    return effect.state in ("unknown", "in_flight") and not effect.is_live(store)


def find(store: Store, name: str) -> tuple[str, Effect]:
    """By an id or a unique prefix of one, with or without `sha256:`."""
    matches = listed(store, "sha256:" + name.removeprefix("sha256:"))
    if (match := next(matches, None)) is None:
        raise NotFound(f"the journal has no effect {name}", "EffectNotFound")
    if next(matches, None):
        raise NotFound(f"several effects start with {name}; give more", "EffectAmbiguous")
    return match
