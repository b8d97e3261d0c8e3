"""What identifies an effect: the ids that its key gives, and the digests of its arguments."""

import hmac
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

from wakelog.format import jsontext
from wakelog.journal import effects, entries
from wakelog.journal.keys import Keys
from wakelog.journal.older_effects import OlderEffects
from wakelog.journal.store import Store
from wakelog.runtime import old_spellings, tenants
from wakelog.runtime.by_value import LIVE, Unreadable, is_blank, spelt, texts_in

_NOT_COUNTED = "*"  # An argument that one attempt has ignored cannot be compared by the next.


class Place(NamedTuple):
    """An id that an effect may be known under."""

    effect_id: str
    keys: Keys  # These made the id. They may be those of a journal that was moved in.
    is_by_value: bool = True  # The id comes from today's spelling of the key.
    is_sure: bool = True  # Otherwise, what is known under the id may be another effect.

    def read(self, store: Store) -> bytes | None:
        text = entries.fetch(store, entries.EFFECT + self.effect_id)
        is_another_keys = text and not self.is_by_value and effects.decode(text).is_by_value
        return None if is_another_keys else text


class Scope(NamedTuple):
    """A tool's name, a tenant and a key. An effect's id is a keyed digest of the three."""

    tool_name: str
    tenant: str | None
    key: Any
    spelling: Any

    @classmethod
    def of(cls, tool_name: str, tenant: str | None, key: Any) -> Self:
        """Raise `Unreadable` if the key identifies nothing."""
        if isinstance(key, bool) or is_blank(spelling := spelt(key)):
            raise Unreadable("nothing but None, a truth value or empty values")
        return cls(tool_name, tenant, key, spelling)

    def places(self, keys: Keys, older: OlderEffects) -> list[Place]:
        """Return where the effect may be known. A new effect gets the first place."""
        places = []
        for each in (keys, *keys.moved_in):
            owner = None if self.tenant is None else [tenants.digest_of(self.tenant, each)]
            places.append(Place(self._id(owner, self.spelling, each), each))
        if older.marks:
            own = {place.effect_id for place in places}
            places += (each for each in self._older(keys, older) if each.effect_id not in own)
        return places

    def _older(self, keys: Keys, older: OlderEffects) -> Iterator[Place]:
        """Release 0.1.0 took the tenant's name as it was, and spelt equal keys in many ways."""
        given = [self.spelling, *old_spellings.as_given(self.key)]
        for spelling in itertools.chain(given, old_spellings.of_equal_keys(self.spelling)):
            for each in (keys, *keys.moved_in):
                if older.may_hold(effect_id := self._id(self.tenant, spelling, each)):
                    is_sure = spelling in given or self._keeps_its_texts(spelling)
                    yield Place(effect_id, each, spelling == self.spelling, is_sure)

    def _keeps_its_texts(self, spelling: Any) -> bool:
        """The text "1.1" is one key with `Decimal("1.10")`, but not with the text "1.10"."""
        return spelling in old_spellings.of_equal_keys(self.spelling, kept=texts_in(self.key))

    def _id(self, owner: Any, spelling: Any, keys: Keys) -> str:
        text = jsontext.canonical([self.tool_name, owner, spelling])
        return f"sha256:{hmac.digest(keys.effect_key, text, 'sha256').hex()}"


def strictest(places: Sequence[Place], store: Store) -> Place:
    """Return the sure place whose entry forbids the most."""
    first, *others = (place for place in places if place.is_sure)
    if not others:
        return first
    return max(first, *others, key=lambda place: effects.weight(place.read(store)))


class Fingerprint:
    """The digests of a call's arguments, each under the digest of its name.

    Live objects do not count. Nor does an argument that is None or has its default, so that a
    tool can gain a parameter between an attempt and its retry.
    """

    def __init__(
        self,
        named: Mapping[str, Any],
        defaults: Mapping[str, Any],
        ignored: Collection[str],
        secret: bytes,
    ) -> None:
        self._secret = secret
        self._ignored = {self._digest(name, 4) for name in ignored}
        self._names: dict[str, str] = {}
        self.digests: dict[str, str] = {}
        for name, value in named.items():
            if name in ignored:
                self.digests[self._digest(name, 4)] = _NOT_COUNTED
                continue
            spelling = spelt(value, skips_live=True)
            if spelling not in (None, LIVE, spelt(defaults.get(name), skips_live=True)):
                self._names[tag := self._digest(name, 4)] = name
                self.digests[tag] = self._digest([name, spelling], 8)

    def differences(self, earlier: Mapping[str, str] | None) -> list[str]:
        """Name the arguments that differ from an earlier attempt's, if those are known."""
        if earlier is None:
            return []
        ignored = self._ignored | {tag for tag in earlier if earlier[tag] == _NOT_COUNTED}
        tags = (self.digests.keys() | earlier.keys()) - ignored
        differing = (tag for tag in tags if self.digests.get(tag) != earlier.get(tag))
        return sorted({self._names.get(tag, "one that is now left out") for tag in differing})

    def _digest(self, value: Any, size: int) -> str:
        return hmac.digest(self._secret, jsontext.canonical(value), "sha256")[:size].hex()
