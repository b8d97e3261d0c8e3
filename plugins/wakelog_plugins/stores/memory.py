"""The `memory` store, for tests. `memory` is private to its pipeline; `memory://NAME` is shared."""

import bisect
import itertools
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from wakelog.plugin import (
    Batch,
    Claim,
    Receipt,
    Row,
    Segment,
    Store,
    StoredSegment,
    hookimpl,
    pause_around_forks,
)


@dataclass
class _Kept:
    position: int
    last: Batch
    rows: list[Row]

    @property
    def live(self) -> bool:
        return self.last.state == "recording"


class MemoryStore:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._segments: dict[int, _Kept] = {}
        self._positions = itertools.count(1)
        self._runs: dict[str, list[_Kept]] = {}
        self._entries: dict[str, bytes] = {}
        self._stored_bytes = 0
        pause_around_forks(self)

    def append(
        self, batches: Iterable[Batch], claims: Sequence[Claim] = (), *, sync: bool
    ) -> Receipt:
        refused: set[str] = set()
        batches = list(batches)  # If the source raises, nothing is kept.
        with self._lock:
            for batch in batches:
                if batch.segment.run_id in refused or not self._append(batch):
                    refused.add(batch.segment.run_id)
            held = [self._try(claim, claim.run_id not in refused) for claim in claims]
            return Receipt(frozenset(refused), held, self._stored_bytes)

    def _try(self, claim: Claim, allowed: bool) -> bytes | None:
        if allowed and self._entries.get(claim.name) == claim.expected:
            if claim.value is None:
                self._entries.pop(claim.name, None)
            else:
                self._entries[claim.name] = claim.value
        return self._entries.get(claim.name)

    def _append(self, batch: Batch) -> bool:
        segment, row = batch.segment, batch.row
        run = self._runs.get(segment.run_id, [])
        if batch.opens_segment and segment.number == len(run):
            if any(kept.live for kept in run):
                return False
            kept = _Kept(next(self._positions), batch, [row])
            self._segments[kept.position] = kept
            self._stored_bytes += len(row.body)
            self._runs[segment.run_id] = [*run, kept]
            return True
        if segment.number >= len(run):
            return False
        kept = run[segment.number]
        is_open = kept.live or (segment.imported and kept.last.state == "interrupted")
        if is_open and kept.last.segment == segment and kept.last.row.end_index == row.first_index:
            kept.rows.append(row)
            kept.last = batch
            self._stored_bytes += len(row.body)
            return True
        return row in kept.rows

    def segments(self, run_id: str | None = None, after: int = 0) -> Iterator[StoredSegment]:
        for kept in list(self._segments.values() if run_id is None else self._runs.get(run_id, ())):
            last = kept.last
            if kept.position > after:
                yield StoredSegment(
                    last.segment, kept.position, last.row.end_index, last.state, last.ended_at
                )

    def newest_first(self, before: int | None = None) -> Iterator[StoredSegment]:
        return (
            each for each in [*self.segments()][::-1] if before is None or each.position < before
        )

    def rows(self, segment: Segment, from_index: int) -> Iterator[Row]:
        run = self._runs.get(segment.run_id, [])
        rows = run[segment.number].rows if segment.number < len(run) else []
        first = bisect.bisect_right(rows, from_index, key=lambda row: row.end_index)
        return (rows[position] for position in range(first, len(rows)))

    def find_runs(self, prefix: str, limit: int) -> list[str]:
        newest_first = dict.fromkeys(each.segment.run_id for each in self.newest_first())
        return [run_id for run_id in newest_first if run_id.startswith(prefix)][:limit]

    def entries(self, prefix: str) -> Iterator[tuple[str, bytes]]:
        if (exact := self._entries.get(prefix)) is not None:  # Often all that is wanted.
            yield prefix, exact
        longer = (each for each in list(self._entries.items()) if each[0] != prefix)
        yield from sorted(each for each in longer if each[0].startswith(prefix))

    def stored_bytes(self, run_id: str | None = None) -> int:
        if run_id is None:
            return self._stored_bytes
        return sum(len(row.body) for kept in self._runs.get(run_id, ()) for row in kept.rows)

    def remove(self, runs: Iterable[Sequence[StoredSegment]]) -> list[str]:
        removed = []
        with self._lock:
            for segments in runs:
                run_id = segments[0].segment.run_id
                if set(self.segments(run_id)) == set(segments):
                    self._stored_bytes -= self.stored_bytes(run_id)
                    for kept in self._runs.pop(run_id):
                        del self._segments[kept.position]
                    removed.append(run_id)
        return removed

    def identity(self) -> str:
        return str(os.getpid())

    def is_alive(self, identity: str) -> bool:
        return identity == self.identity()

    def close(self) -> None:
        """There is nothing to free, and the runs stay readable."""

    @contextmanager
    def paused_for_fork(self) -> Iterator[None]:
        parent = os.getpid()
        with self._lock:
            yield
        if os.getpid() != parent:
            self._lock = threading.RLock()


_shared: dict[str, MemoryStore] = {}


class MemoryPlugin:
    @hookimpl
    def wakelog_open_store(self, location: str) -> Store:
        store = MemoryStore()
        return store if location == "memory" else _shared.setdefault(location, store)
