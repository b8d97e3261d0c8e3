"""Entries: the small named values that a journal keeps beside its events."""

from collections.abc import Callable

from wakelog.journal.store import Claim, Store

# Names, and the prefixes of names.
KEYS = "keys"
KILL_SWITCH = "kill"
APPROVAL = "approval:"
ARCHIVE = "archive:"
CURSOR = "cursor:"
EFFECT = "effect:"
LEASE = "lease:"
PAUSE = "pause:"
PROGRAM = "program:"
TENANTED = "tenanted:"


def fetch(store: Store, name: str) -> bytes | None:
    found, value = next(store.entries(name), (None, None))
    return value if found == name else None


def swap(store: Store, name: str, expected: bytes | None, value: bytes | None) -> bytes | None:
    """Durably set an entry if it holds `expected`. Returns what it holds afterwards."""
    return store.append((), [Claim(name, expected, value)], sync=True).held[0]


def update(store: Store, name: str, change: Callable[[bytes | None], bytes | None]) -> None:
    """Apply `change` to an entry, again if another process got in between."""
    held = fetch(store, name)
    while (wanted := change(held)) != (held := swap(store, name, held, wanted)):
        pass
