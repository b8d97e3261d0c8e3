"""The `memory` store, for tests. `memory` is private to its pipeline; `memory://NAME` is shared."""

import bisect
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from wakelog.plugin import (
    Batch,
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
    last: Batch
    rows: list[Row]

    @property
    def live(self) -> bool:
        return self.last.state == "recording"


class MemoryStore:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._segments: list[_Kept] = []
        self._runs: dict[str, list[_Kept]] = {}
        self._named: dict[str, bytes] = {}
        pause_around_forks(self)

    def append(self, batches: Iterable[Batch], *, sync: bool) -> Receipt:
        refused: set[str] = set()
        batches = list(batches)  # If the source raises, nothing is kept.
        with self._lock:
            for batch in batches:
                if batch.segment.run_id in refused or not self._append(batch):
                    refused.add(batch.segment.run_id)
        return Receipt(frozenset(refused))

    def _append(self, batch: Batch) -> bool:
        segment, row = batch.segment, batch.row
        run = self._runs.get(segment.run_id, [])
        if batch.opens_segment and segment.number == len(run):
            if any(kept.live for kept in run):
                return False
            self._segments.append(kept := _Kept(batch, [row]))
            self._runs[segment.run_id] = [*run, kept]
            return True
        if segment.number >= len(run):
            return False
        kept = run[segment.number]
        is_open = kept.live or (segment.imported and kept.last.state == "interrupted")
        if is_open and kept.last.segment == segment and kept.last.row.end_index == row.first_index:
            kept.rows.append(row)
            kept.last = batch
            return True
        return row in kept.rows

    def segments(self, run_id: str | None = None) -> Iterator[StoredSegment]:
        for kept in list(self._segments if run_id is None else self._runs.get(run_id, ())):
            last = kept.last
            yield StoredSegment(last.segment, last.row.end_index, last.state, last.ended_at)

    def rows(self, segment: Segment, from_index: int) -> Iterator[Row]:
        run = self._runs.get(segment.run_id, [])
        rows = run[segment.number].rows if segment.number < len(run) else []
        first = bisect.bisect_right(rows, from_index, key=lambda row: row.end_index)
        return (rows[position] for position in range(first, len(rows)))

    def find_runs(self, prefix: str, limit: int) -> list[str]:
        newest_first = dict.fromkeys(kept.last.segment.run_id for kept in self._segments[::-1])
        return [run_id for run_id in newest_first if run_id.startswith(prefix)][:limit]

    def keep(self, name: str, value: bytes) -> bytes:
        return self._named.setdefault(name, value)

    def fetch(self, name: str) -> bytes | None:
        return self._named.get(name)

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
