"""A lease: one living process at a time does a job, and another takes over at its death."""

from wakelog.journal import entries
from wakelog.journal.store import Store


def take_lease(store: Store, name: str) -> bool:
    """Whether this store holds the lease now. It keeps it until it is closed."""
    own, held = store.identity().encode(), entries.fetch(store, entries.LEASE + name)
    if held == own or (held is not None and store.is_alive(held.decode())):
        return held == own
    return entries.swap(store, entries.LEASE + name, held, own) == own
