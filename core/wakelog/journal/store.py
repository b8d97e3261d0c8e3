"""What a store must do. It keeps opaque rows; every rule about their content lives above it."""

from collections.abc import Iterable, Iterator
from typing import Protocol, runtime_checkable

import msgspec

from wakelog.model.trace import State


class Segment(msgspec.Struct, frozen=True):
    """One execution of a run. `(run_id, number)` is its key; numbers count from 0."""

    run_id: str
    number: int
    segment_id: str
    header: bytes  # The trace document without `events`, as plain JSON.
    start_index: int
    started_at: str | None
    imported: bool = False


class Row(msgspec.Struct, frozen=True):
    """The stored form of the events from `first_index` up to, but without, `end_index`."""

    first_index: int
    end_index: int
    body: bytes
    digest: bytes


class Batch(msgspec.Struct, frozen=True):
    """A row to append, and the state that it leaves its segment in."""

    segment: Segment
    row: Row
    state: State = "recording"
    ended_at: str | None = None

    @property
    def opens_segment(self) -> bool:
        return self.row.first_index == self.segment.start_index


class StoredSegment(msgspec.Struct, frozen=True):
    """A segment and how far it has come. `end_index` is that of its last row."""

    segment: Segment
    end_index: int
    state: State
    ended_at: str | None


class Receipt(msgspec.Struct, frozen=True):
    """The outcome of an append. `refused` names the runs that had a batch refused."""

    refused: frozenset[str] = frozenset()


@runtime_checkable
class Store(Protocol):
    """Methods may be called from any thread. They raise `StorageError` when they fail."""

    def append(self, batches: Iterable[Batch], *, sync: bool) -> Receipt:
        """Keep the batches in one transaction.

        On return they survive the death of this process. With `sync`, they and all earlier
        appends also survive a power loss; there may then be no batch at all.

        A batch that opens a segment is refused unless its number is the run's next one and no
        live process records that run. Any other batch is refused unless it starts where its
        segment ends, and that segment is either this store's to record or an imported prefix.
        After a refusal the run's further batches are skipped. Repeating a kept batch is harmless.
        """

    def segments(self, run_id: str | None = None) -> Iterator[StoredSegment]:
        """The segments of one run, or of all, in the order in which they were opened.

        A segment whose recording process is dead has the state `interrupted`.
        """

    def rows(self, segment: Segment, from_index: int) -> Iterator[Row]:
        """A segment's rows in order, starting with the one that holds `from_index`."""

    def find_runs(self, prefix: str, limit: int) -> list[str]:
        """Ids of the runs that start with `prefix`, the most recently opened first."""

    def keep(self, name: str, value: bytes) -> bytes:
        """Durably keep `value` unless `name` is taken. Returns what the name then holds."""

    def fetch(self, name: str) -> bytes | None:
        """What `keep` holds under `name`."""

    def close(self) -> None:
        """Free connections and locks. A later call opens them again."""
