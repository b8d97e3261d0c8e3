"""Durable cursors: how far each destination has been given the journal's events."""

import time
from collections.abc import Iterator

import msgspec

from wakelog.base.errors import Conflict, NotFound
from wakelog.journal import entries
from wakelog.journal.reader import StoredDocument
from wakelog.journal.store import Store, StoredSegment


class _Place(msgspec.Struct):
    """A cursor's progress, in a form that stays small.

    Every segment up to the position `floor` is delivered, except for the segments in `pending`.
    """

    floor: int = 0
    # Maps a segment's position to its run id and its first undelivered index.
    pending: dict[int, tuple[str, int]] = {}
    mark: str = ""
    # Maps a run that is put off to its number of segments, and the time since when it has had them.
    awaited: dict[str, tuple[int, float]] = {}


class Cursor:
    """A destination's place in the journal.

    Read the `backlog`, deliver, call `advance`, then call `save`. In this order, every event is
    delivered at least once.
    """

    def __init__(self, store: Store, name: str, first_position: int = 1) -> None:
        """A cursor that the journal does not know yet starts at `first_position`."""
        self.name = name
        self._store = store
        self._saved = entries.fetch(store, entries.CURSOR + name)
        self._place = _Place(first_position - 1)
        if self._saved is not None:
            self._place = msgspec.json.decode(self._saved, type=_Place)

    @property
    def mark(self) -> str:
        """Return the text that the destination last passed to `save`."""
        return self._place.mark

    def backlog(self) -> Iterator[tuple[StoredDocument, int]]:
        """Yield each segment left to deliver, oldest first, with its first undelivered index.

        A segment that is still being recorded comes up every time, even with nothing new.
        """
        place = self._place
        for position, (run_id, index) in list(place.pending.items()):
            found = [each for each in self._store.segments(run_id) if each.position == position]
            if not found:  # The segment was archived.
                del place.pending[position]
            elif not self.has_delivered(found[0]):
                yield StoredDocument(self._store, found[0]), index
        for stored in self._store.segments(after=place.floor):
            segment = stored.segment
            place.floor = stored.position
            place.pending[stored.position] = (segment.run_id, segment.start_index)
            yield StoredDocument(self._store, stored), segment.start_index

    def advance(self, document: StoredDocument, index: int | None = None) -> None:
        """Note that the segment's events before `index` are delivered.

        Without `index`, all its events are delivered, and a segment that cannot grow any more
        leaves the backlog.
        """
        stored = document.stored
        may_grow = document.live or (stored.segment.imported and stored.state == "interrupted")
        if index is None and not may_grow:
            self._place.pending.pop(stored.position, None)
        else:
            index = stored.end_index if index is None else index
            self._place.pending[stored.position] = (stored.segment.run_id, index)

    def seconds_awaited(self, run_id: str, segment_count: int) -> float:
        """Return how long it is since this was first asked of a pending run of this length."""
        count, since = self._place.awaited.get(run_id, (0, 0))
        if count != segment_count:
            self._place.awaited[run_id] = (segment_count, since := time.time())
        return time.time() - since

    def save(self, mark: str = "") -> None:
        """Store the cursor's progress and the destination's `mark` in the journal.

        The first call creates the cursor. From then on, archival waits for the cursor.
        """
        self._place.mark = mark
        for run_id in self._place.awaited.keys() - {run for run, _ in self._place.pending.values()}:
            del self._place.awaited[run_id]
        text = msgspec.json.encode(self._place)
        if text == self._saved:
            return
        if entries.swap(self._store, entries.CURSOR + self.name, self._saved, text) != text:
            problem = f"cursor '{self.name}' was moved or dropped by another process"
            raise Conflict(problem, "CursorConflict")
        self._saved = text

    def has_delivered(self, stored: StoredSegment) -> bool:
        if stored.position not in self._place.pending:
            return stored.position <= self._place.floor
        is_prefix = stored.segment.imported and stored.state == "interrupted"
        return is_prefix and self._place.pending[stored.position][1] >= stored.end_index


def cursors(store: Store) -> list[Cursor]:
    names = [name.removeprefix(entries.CURSOR) for name, _ in store.entries(entries.CURSOR)]
    return [Cursor(store, name) for name in names]


def drop(store: Store, name: str) -> None:
    if entries.fetch(store, entries.CURSOR + name) is None:
        raise NotFound(f"the journal has no cursor '{name}'", "CursorNotFound")
    entries.update(store, entries.CURSOR + name, lambda _: None)
