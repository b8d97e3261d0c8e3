"""A run's buffer: the drafts that it has made, and how far its segment has come."""

from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

import msgspec

from wakelog.base.errors import StorageError
from wakelog.base.interrupts import raise_if_interrupt
from wakelog.bus.barrier import Barrier
from wakelog.bus.drafts import Data, Draft, Ticket
from wakelog.bus.encoder import SegmentIds
from wakelog.bus.loops import is_on_event_loop
from wakelog.format import jsontext
from wakelog.format.jsontext import JsonObject
from wakelog.format.snapshot import as_json, copied
from wakelog.format.values import MAX_DATA_BYTES, Pseudonyms, fitted
from wakelog.journal import rows
from wakelog.journal.store import Batch, Segment

if TYPE_CHECKING:
    from wakelog.bus.writer import Writer

CAPACITY = 512
DRAFT_BYTES = 2048
_LEAD_OF_A_LOOP = 64 * CAPACITY


class Buffer:
    """Any thread may add drafts. Only the thread that has the writer's turn takes them out."""

    def __init__(self, writer: Writer, segment: Segment, pseudonyms: Pseudonyms) -> None:
        self.writer = writer
        self.segment = segment
        self.pseudonyms = pseudonyms
        self.header: JsonObject = jsontext.decode(segment.header)["run"]
        self.ids = SegmentIds.of(self.header, segment.start_index)

        self.drafts: list[Draft] = []
        self.room = CAPACITY  # The buffer is full once it holds this many drafts.
        self.has_asked_for_room = False
        self.scrubs_apart_above = DRAFT_BYTES  # Longer data is scrubbed outside the commit.
        self.has_scrubbed_apart = False
        self.scrubbing: set[Future[Any]] = set()  # Other threads are still scrubbing these.
        self.is_recording = True  # New calls are recorded only while this holds. Open ones may end.
        self.is_abandoned = False  # The next batch is the last one, though it has no terminal.
        self.is_from_parent_process = False
        self.error: StorageError | None = None

        self.next_index = segment.start_index
        self.last_digest = rows.chain_start(segment)
        self.has_ended = False  # The last batch has been made.
        self.unwritten: list[Batch] = []
        self.tickets: list[Ticket] = []  # The tickets of the unwritten batches.
        self.is_in_store = False

    def add(self, draft: Draft) -> None:
        self.drafts.append(draft)
        if len(self.drafts) >= self.room:
            self.make_room()

    def make_room(self) -> None:
        """Wait until the drafts are a batch. An event loop waits only if it is far ahead."""
        if not is_on_event_loop() or len(self.drafts) - self.room > _LEAD_OF_A_LOOP:
            Barrier(self, sync=False, write=False).wait()
        elif not self.has_asked_for_room:
            self.has_asked_for_room = True
            self.writer.queue(Barrier(self, sync=False, write=False))

    def snapshot(self, members: JsonObject) -> Data:
        """Return a copy of the user's values as they are now, as the data of a draft."""
        return self.encoded(copied(members, self.pseudonyms))

    def encoded(self, copies: JsonObject | msgspec.Struct) -> Data:
        """Return values that have been `copied` as JSON text, cut down to fit in an event.

        Large data takes the room of several drafts, so that a full buffer is bounded in bytes.
        It is scrubbed here, since a commit that did so would hold up every other run.
        """
        text = self._text_of(copies)
        if len(text) <= self.scrubs_apart_above:
            return text
        if len(text) > MAX_DATA_BYTES:
            text = jsontext.encode(fitted(jsontext.decode(text), self.pseudonyms))
        self.room -= len(text) // DRAFT_BYTES
        return self.writer.stages.scrub_apart(self, text)

    def data_lines(self, drafts: list[Draft]) -> bytes:
        """Return the drafts' data as JSON Lines, but for the data that is scrubbed apart."""
        values = [
            msgspec.Raw(data) if type(data) is bytes else data
            for draft in drafts
            if (data := draft.data) is not None and type(data) is not Future
        ]
        try:
            return jsontext.encode_well_formed_lines(values)
        except ValueError as error:
            raise_if_interrupt(error)
            return b"".join([self._text_of(value) + b"\n" for value in values])

    def _text_of(self, copies: object) -> bytes:
        try:
            return jsontext.encode_well_formed(copies)
        except (TypeError, ValueError) as error:  # Bad Unicode, or a number of thousands of digits.
            raise_if_interrupt(error)
            return jsontext.encode(as_json(copies, self.pseudonyms)[0])

    def abandon(self, last: Draft) -> None:
        """End the segment as interrupted, with `last` as its last event."""
        self.is_recording = False
        with self.writer.turn:
            self.drafts.append(last)
            self.is_abandoned = True

    def leave_to_parent_process(self) -> None:
        self.is_recording, self.is_from_parent_process, self.has_ended = False, True, True
        self.drafts, self.unwritten, self.tickets, self.scrubbing = [], [], [], set()

    def fail(self, error: StorageError) -> None:
        """Stop recording. The first failure stays for the rest of the run, whoever catches it."""
        self.is_recording = False
        self.error = self.error or error

    def raise_if_failed(self) -> None:
        if self.error is not None:
            raise StorageError(str(self.error), self.error.code) from self.error
