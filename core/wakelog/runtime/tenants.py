"""A tenant is known by a keyed digest, so that a run can go on for one whose name is hidden.

A *stand-in* takes the place of such a name. It holds the digest, and a proof of its journal.
"""

import re

from wakelog.journal.keys import Keys

_STAND_IN = re.compile(r"hidden:([0-9a-f]{24})-[0-9a-f]{24}")


def stand_in(digest: str, keys: Keys) -> str:
    return f"hidden:{digest}-{keys.search_digest('stand-in', digest)}"


def has_stand_in(tenant: str) -> bool:
    return _STAND_IN.search(tenant) is not None


def hidden_digest(tenant: str, keys: Keys) -> str | None:
    """Return the digest that `tenant` holds, if it is a stand-in that this journal has made."""
    match = _STAND_IN.fullmatch(tenant)
    return match[1] if match and tenant == stand_in(match[1], keys) else None


def digest_of(tenant: str, keys: Keys) -> str:
    return hidden_digest(tenant, keys) or keys.search_digest("tenant", tenant)


def digests_of(tenant: str, keys: Keys) -> list[str]:
    """Return the tenant's digest in this journal, and then in those that were moved into it."""
    return [digest_of(tenant, each) for each in (keys, *keys.moved_in)]


def known_as(digest: str, name: str | None, keys: Keys) -> str:
    """Return `name` if that is the digest's tenant, and otherwise a stand-in."""
    return name if name and digest in digests_of(name, keys) else stand_in(digest, keys)
