"""Keeps what a call has said as its run's content, and names that in one of the call's events."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from wakelog.base.interrupts import raise_if_interrupt
from wakelog.base.suspension import recording_suspended
from wakelog.bus.buffer import DRAFT_BYTES, Buffer
from wakelog.bus.drafts import Parcel, Ticket
from wakelog.bus.errands import in_background
from wakelog.bus.loops import is_on_event_loop
from wakelog.format import jsontext
from wakelog.format.events import Facts
from wakelog.format.values import well_formed
from wakelog.format.walk import class_name
from wakelog.journal.content_chains import Chain
from wakelog.redaction.content import ContentPacker, Piece
from wakelog.redaction.scrubber import Scrubber

type Sayings = Mapping[str, Sequence[Piece]]  # The pieces for each field that is to hold a digest.


class RunContent:
    def __init__(self, scrubber: Scrubber, buffer: Buffer) -> None:
        self._buffer = buffer
        self._new_packer = partial(
            ContentPacker, scrubber, buffer.segment.run_id, buffer.pseudonyms
        )
        self._packer: ContentPacker | None = None
        self._turn = threading.RLock()
        self._unwritten: list[Ticket] = []

    def parcel(self, facts: Facts, sayings: Sayings, parcel: Ticket | Parcel | None) -> Parcel:
        """Add content to what a draft carries. Its `facts` get the digests once that is packed.

        An event loop leaves all but small work to a thread, for which the draft then waits.
        """
        earlier = parcel.packing if isinstance(parcel, Parcel) else None
        tickets = parcel.tickets if isinstance(parcel, Parcel) else [*filter(None, [parcel])]

        def pack() -> None:
            if earlier:
                earlier.result()
            with self._turn, recording_suspended():
                tickets.extend(self._packed(facts, sayings))

        if not is_on_event_loop():
            pack()
        elif earlier or _size(sayings) > DRAFT_BYTES or not self._done_at_once(pack):
            buffer, packing = self._buffer, in_background(pack)
            buffer.has_scrubbed_apart = True
            buffer.scrubbing.add(packing)
            packing.add_done_callback(buffer.scrubbing.discard)
            return Parcel(tickets, packing)
        return Parcel(tickets)

    def _done_at_once(self, pack: Callable[[], None]) -> bool:
        if not self._turn.acquire(blocking=False):
            return False
        try:
            pack()
        finally:
            self._turn.release()
        return True

    def _packed(self, facts: Facts, sayings: Sayings) -> list[Ticket]:
        """Return every unwritten ticket, since an entry may build on another thread's."""
        for field, pieces in sayings.items():
            # A packer that is cut short may remember an entry that has no ticket, and is dropped.
            packer, self._packer = self._packer or self._new_packer(Chain()), None
            try:
                ((digest, claim),) = packer.pack([pieces])
                if claim:
                    self._unwritten.append(Ticket(claim))
                self._packer = packer
            except Exception as error:  # Such as too little stack or memory. No value breaks a run.
                raise_if_interrupt(error)
                digest = "lost"
            setattr(facts, field, digest)
        self._unwritten = [ticket for ticket in self._unwritten if ticket.held is None]
        return self._unwritten


def _size(sayings: Sayings) -> int:
    return sum(len(text) for pieces in sayings.values() for _, text in pieces)


def saying_of(error: BaseException) -> Sayings:
    kind = type(error)
    try:
        message = well_formed(str.__str__(str(error)))
    except Exception as failure:
        raise_if_interrupt(failure)
        message = None
    said = {"type": f"{kind.__module__}.{class_name(kind)}", "message": message}
    return {"error_digest": [("error", jsontext.encode(said))]}
