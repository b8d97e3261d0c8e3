"""Takes a buffer's drafts through the stages before the commit, and leaves a batch behind."""

import itertools
import time
from collections.abc import Collection
from concurrent.futures import Future

from wakelog.base.suspension import recording_suspended
from wakelog.bus.buffer import CAPACITY, DRAFT_BYTES, Buffer
from wakelog.bus.drafts import Draft, Parcel, Ticket
from wakelog.bus.encoder import Encoder
from wakelog.bus.errands import in_background
from wakelog.bus.filters import Filters
from wakelog.bus.loops import is_on_event_loop
from wakelog.bus.observers import Observers
from wakelog.journal import rows
from wakelog.journal.store import Batch
from wakelog.redaction.scrubber import Scrubber

_MUCH_BYTES, _SLOW_SECONDS = 32 * 1024, 0.05


class Stages:
    """Filter, number and observe. Between the first two, the policies scrub the user's data."""

    def __init__(
        self, filters: Filters, scrubber: Scrubber, encoder: Encoder, observers: Observers
    ) -> None:
        self._filters = filters
        self._scrubber = scrubber
        self._encoder = encoder
        self._observers = observers

    def scrub_apart(self, buffer: Buffer, text: bytes) -> Future[bytes]:
        """Scrub one draft's data in this thread, or in another if this one has an event loop."""
        buffer.has_scrubbed_apart = True
        if len(text) > DRAFT_BYTES and is_on_event_loop() and self._scrubber.has_work(text):
            future = in_background(self._scrubber.recorded, text + b"\n", buffer.pseudonyms)
            buffer.scrubbing.add(future)
            future.add_done_callback(buffer.scrubbing.discard)
        else:
            future = Future()
            with recording_suspended():
                future.set_result(self._scrubber.recorded(text + b"\n", buffer.pseudonyms))
        return future

    def make_batches(self, buffers: Collection[Buffer]) -> None:
        """Turn each buffer's drafts into its next unwritten batch."""
        taken = []
        for buffer in buffers:
            drafts = kept = buffer.drafts[:]
            if buffer.has_scrubbed_apart:
                drafts = kept = list(itertools.takewhile(_is_ready, drafts))
            if [draft for draft in drafts if draft.role == "detail"]:  # `any` would be slower.
                kept = self._filters.apply(drafts, buffer.header)
            if kept and not buffer.has_ended:
                taken.append((buffer, len(drafts), kept, buffer.data_lines(kept)))
            else:
                del buffer.drafts[: len(drafts)]
                buffer.has_asked_for_room = False
        # One pass over the data of all buffers mostly shows that no policy has any work.
        is_clean = len(taken) > 1 and not self._scrubber.has_work(
            b"".join([data for _, _, _, data in taken])
        )
        for buffer, taken_count, kept, data in taken:
            if data and not is_clean:
                data = self._scrubbed(buffer, data)
            if buffer.has_scrubbed_apart:
                data = _merged(kept, data)
            text = self._number(buffer, taken_count, kept, data)
            if self._observers.plugins:
                self._observers.observe(text)

    def _scrubbed(self, buffer: Buffer, data: bytes) -> bytes:
        """A run whose many small values prove slow to scrub does that work itself from now on."""
        started = time.perf_counter()
        scrubbed = self._scrubber.recorded(data, buffer.pseudonyms)
        had_much_work = scrubbed is not data and len(data) > _MUCH_BYTES
        if had_much_work and time.perf_counter() - started > _SLOW_SECONDS:
            buffer.scrubs_apart_above = 0
        return scrubbed

    def _number(self, buffer: Buffer, taken_count: int, kept: list[Draft], data: bytes) -> bytes:
        """Put the batch of the `kept` drafts in place of all that were taken. Return its text."""
        first_index = buffer.next_index
        text, count = self._encoder.encode(kept, data, buffer.ids, first_index)
        last = kept[count - 1]
        if last.role == "return" and last.span.parent is None:
            batch = rows.batch_of(buffer.segment, text, first_index, count, buffer.last_digest)
        else:
            row = rows.row_of(buffer.segment, text, first_index, count, buffer.last_digest)
            batch = Batch(
                buffer.segment, row, "interrupted" if buffer.is_abandoned else "recording"
            )
        carried = [draft.ticket for draft in kept if draft.ticket is not None]
        tickets = _unpacked(carried) if carried else []
        # No call stands between these lines, so no signal handler can run between them.
        del buffer.drafts[:taken_count]
        buffer.room, buffer.has_asked_for_room = CAPACITY, False
        buffer.next_index, buffer.last_digest = batch.row.end_index, batch.row.digest
        buffer.has_ended = batch.state != "recording"
        buffer.unwritten += [batch]
        buffer.tickets += tickets
        return text


def _unpacked(carried: list[Ticket | Parcel]) -> list[Ticket]:
    """Several parcels may hold the same ticket."""
    parcels = (each.tickets if isinstance(each, Parcel) else [each] for each in carried)
    return list(dict.fromkeys(itertools.chain.from_iterable(parcels)))


def _is_ready(draft: Draft) -> bool:
    if isinstance(parcel := draft.ticket, Parcel) and parcel.packing and not parcel.packing.done():
        return False
    return not isinstance(draft.data, Future) or draft.data.done()


def _merged(drafts: list[Draft], scrubbed: bytes) -> bytes:
    """Put the lines that were scrubbed apart in their places among the others."""
    lines = iter(scrubbed.splitlines(keepends=True))
    data = [draft.data for draft in drafts if draft.data is not None]
    return b"".join([each.result() if isinstance(each, Future) else next(lines) for each in data])
