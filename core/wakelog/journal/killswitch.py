"""The kill switch: a single entry in the journal, which every commit reads."""

import functools
from collections.abc import Iterable

import msgspec

from wakelog.format.trace import FINAL_STATES
from wakelog.journal import entries
from wakelog.journal.store import Claim, Store

_EVERY_RUN = ""

# A commit reads the switch through this claim, which changes nothing and reports the entry's value.
PROBE = Claim(entries.KILL_SWITCH, b"", b"")


@functools.lru_cache(maxsize=1)
def _targets(held: bytes | None) -> frozenset[str]:
    return frozenset() if held is None else msgspec.json.decode(held, type=frozenset[str])


def scope_for(run_ids: Iterable[str], held: bytes) -> str | None:
    """Return Touba's name for the scope of the switch, or None if it is off for these runs."""
    targets = _targets(held)
    if _EVERY_RUN in targets:
        return "project"
    return None if targets.isdisjoint(run_ids) else "runtime"


def turn(store: Store, run_id: str | None, *, on: bool) -> None:
    """Turn the switch on or off for one run, or with None for all present and future runs."""
    switched = run_id or _EVERY_RUN

    def turned(held: bytes | None) -> bytes | None:
        others = {each for each in _targets(held) - {switched} if may_still_run(each)}
        targets = others | {switched} if on else others
        return msgspec.json.encode(sorted(targets)) if targets else None

    def may_still_run(target: str) -> bool:
        states = [each.state for each in store.segments(target)]
        return target == _EVERY_RUN or bool(states and states[-1] not in FINAL_STATES)

    entries.update(store, entries.KILL_SWITCH, turned)
