"""A run's buffer: its drafts, and where its segment stands."""

from typing import TYPE_CHECKING

from wakelog.bus.barrier import Barrier
from wakelog.bus.drafts import Draft, Ticket
from wakelog.bus.sites import piece
from wakelog.errors import StorageError
from wakelog.journal import rows
from wakelog.journal.store import Batch, Segment
from wakelog.model import jsontext, trace
from wakelog.model.values import Pseudonyms

if TYPE_CHECKING:
    from wakelog.bus.writer import Writer

CAPACITY = 512
DRAFT_BYTES = 2048


class Buffer:
    """Any thread adds drafts. Only the thread whose turn it is in the writer takes them."""

    def __init__(self, writer: "Writer", segment: Segment, pseudonyms: Pseudonyms) -> None:
        self.writer = writer
        self.segment = segment
        self.pseudonyms = pseudonyms
        self.run = jsontext.decode(segment.header)["run"]
        # As they stand in JSON text.
        self.run_id = piece(segment.run_id)
        self.event_prefix = piece(trace.id_prefix("event", self.run))
        self.span_prefix = piece(f"{trace.id_prefix('span', self.run)}{segment.start_index}:")

        self.drafts: list[Draft] = []
        self.capacity = CAPACITY
        self.recording = True  # Whether new calls are recorded. Open ones may always end.
        self.has_detail = self.has_tickets = False  # Until then the chain need not look for any.
        self.governed = False  # Whether even a step may be refused.
        self.killed: str | None = None  # The reach of the kill switch, once a commit has seen it.
        self.abandoned = False  # Whether its next batch is its last, though it has no terminal.
        self.inherited = False  # Whether it belongs to the parent of this forked process.
        self.error: StorageError | None = None

        self.next_index = segment.start_index
        self.head = rows.chain_start(segment)
        self.ended = False  # Whether the terminal event has its number.
        self.unwritten: list[Batch] = []
        self.tickets: list[Ticket] = []  # Those of the unwritten batches.
        self.stored = False  # Whether the store knows the segment.

    def add(self, draft: Draft) -> None:
        self.drafts.append(draft)
        if len(self.drafts) >= self.capacity:
            Barrier(self, sync=False, write=False).wait()

    def weigh(self, size_bytes: int) -> None:
        """Count a large value as several drafts, so that a full buffer is bounded in bytes."""
        self.capacity -= size_bytes // DRAFT_BYTES

    def drop_unwritten(self) -> None:
        self.unwritten, self.tickets = [], []

    def fail(self, error: StorageError) -> None:
        """The first failure stays for the rest of the run, whoever catches it."""
        self.recording = False
        self.error = self.error or error

    def raise_if_failed(self) -> None:
        if self.error is not None:
            raise StorageError(str(self.error), self.error.code) from self.error
