"""Entries: the small named values that a journal keeps beside its events."""

from collections.abc import Callable

from wakelog.journal.store import Claim, Store

# The names of entries. A name that ends in a colon is the prefix of many entries.
KEYS = "keys"
KILL_SWITCH = "kill"
OLDER_EFFECTS = "older-effects"
ORIGIN = "origin"  # In an archive: the fingerprint of the keys of its journal.
APPROVAL = "approval:"
ARCHIVE = "archive:"
CONTENT = "content:"
CURSOR = "cursor:"
EFFECT = "effect:"
ERASED = "erased:"
ERASURE = "erasure:"
LEASE = "lease:"
PAUSE = "pause:"
PROGRAM = "program:"
TENANTED = "tenanted:"


def fetch(store: Store, name: str) -> bytes | None:
    first_name, value = next(store.entries(name), (None, None))
    return value if first_name == name else None


def swap(store: Store, name: str, expected: bytes | None, value: bytes | None) -> bytes | None:
    """Durably set an entry if it holds `expected`, and return what it holds afterwards."""
    return store.append((), [Claim(name, expected, value)], sync=True).held[0]


def update(store: Store, name: str, change: Callable[[bytes | None], bytes | None]) -> None:
    """Apply `change` to an entry, and retry if another process changed the entry meanwhile."""
    held = fetch(store, name)
    while True:
        wanted = change(held)
        held = swap(store, name, held, wanted)
        if held == wanted:
            return
