"""The chain, on one batch of one run: filter, redact, number, observe, and pack for the store."""

import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from wakelog.bus import numbering
from wakelog.bus.buffer import CAPACITY, Buffer
from wakelog.bus.drafts import Draft, Target
from wakelog.bus.redaction import Redaction
from wakelog.bus.sites import Sites
from wakelog.journal import rows
from wakelog.journal.store import Batch, Segment
from wakelog.model import jsontext
from wakelog.model.jsontext import JsonObject
from wakelog.model.kinds import DETAIL_KINDS
from wakelog.model.trace import state_after

if TYPE_CHECKING:
    from wakelog.plugin.loading import Plugin


class Chain:
    def __init__(
        self,
        root: Path,
        filters: Callable[[str], Sequence["Plugin"]],
        policies: Sequence["Plugin"],
        observers: Sequence["Plugin"],
    ) -> None:
        self._filters = filters  # By the level of detail that a run's header names.
        self.redaction = Redaction(policies)
        self.sites = Sites(root, self.redaction.name)
        self._observers = observers
        self.keeps_detail = functools.lru_cache(maxsize=4096)(self._keeps_detail)

    def advance(self, buffers: Iterable[Buffer]) -> None:
        """Turn each buffer's drafts into its next unwritten batch. One pass screens them all."""
        taken = []
        for buffer in buffers:
            drafts = buffer.drafts[:]
            kept = self._filter(drafts, buffer.run) if buffer.has_detail else drafts
            if kept and not buffer.ended:
                data = b"\n".join([*[each.data for each in kept if each.data], b""])
                taken.append((buffer, len(drafts), kept, data))
            else:
                del buffer.drafts[: len(drafts)]
        is_clean = len(taken) > 1 and not self.redaction.has_work(
            b"".join([data for _, _, _, data in taken])
        )
        for buffer, count, kept, data in taken:
            if data and not is_clean:
                data = self.redaction.recorded(data, buffer.pseudonyms)
            self._number(buffer, count, kept, data)

    def _number(self, buffer: Buffer, taken: int, kept: list[Draft], data: bytes) -> None:
        text, count = numbering.number(kept, data, buffer, self.sites)
        if kept[count - 1].kind == "run_completed":
            batch = pack(buffer.segment, text, buffer.next_index, count, buffer.head)
        else:
            row = rows.pack(text, buffer.next_index, buffer.next_index + count, buffer.head)
            batch = Batch(buffer.segment, row, "interrupted" if buffer.abandoned else "recording")
        tickets = [each.ticket for each in kept if each.ticket] if buffer.has_tickets else []
        # No call stands between these lines, so no signal handler can run between them.
        del buffer.drafts[:taken]
        buffer.capacity = CAPACITY
        buffer.next_index, buffer.head = batch.row.end_index, batch.row.digest
        buffer.ended = batch.state != "recording"
        buffer.unwritten += [batch]
        buffer.tickets += tickets
        if self._observers:
            self.observe(text)

    def observe(self, text: bytes) -> None:
        """Each observer decodes its own copy of the very text that the store gets."""
        for observer in self._observers:
            try:
                observer.hooks.wakelog_observe(events=jsontext.decode_lines(text))
            except Exception as error:
                observer.report_once(error, "recording goes on")

    def close_observers(self) -> None:
        for observer in self._observers:
            try:
                observer.hooks.wakelog_close()
            except Exception as error:
                observer.report_once(error, "nothing else is affected")

    def _keeps_detail(self, owner: Target, level: str, is_entry: bool) -> bool:
        """Asks the filter of this level alone, whose answer depends on nothing else."""
        from wakelog.plugin import Detail

        details = [Detail(kind, owner.ref, "success") for kind in DETAIL_KINDS]
        entry_ref = owner.ref if is_entry else ""
        return bool(
            self._filters(level)[0].hooks.wakelog_filter(details=details, entry_ref=entry_ref)
        )

    def _filter(self, drafts: list[Draft], run: JsonObject) -> list[Draft]:
        candidates = [draft for draft in drafts if draft.kind in DETAIL_KINDS]
        if not candidates:
            return drafts
        from wakelog.plugin import Detail

        offered = {}
        for draft in candidates:
            status = draft.facts and draft.facts.get("status")
            owner_ref = self.sites.name(draft.call.target.ref)
            offered[Detail(draft.kind, owner_ref, status or None)] = draft
        details, entry_ref = list(offered), run["entry_ref"]
        for plugin in self._filters(run.get("pure_function_detail", "full")):
            try:
                wanted = set(plugin.hooks.wakelog_filter(details=details[:], entry_ref=entry_ref))
            except Exception as error:
                plugin.report_once(error, "its batches are kept unfiltered")
                return drafts
            details = [detail for detail in details if detail in wanted]
        dropped = set(candidates).difference(offered[detail] for detail in details)
        return [draft for draft in drafts if draft not in dropped]


def pack(segment: Segment, text: bytes, first_index: int, count: int, previous: bytes) -> Batch:
    """The batch of `count` events, given as JSON Lines. Its last event decides its state."""
    row = rows.pack(text, first_index, first_index + count, previous)
    last = rows.last_event(text)
    if state := state_after(last["kind"], last.get("payload", {})):
        return Batch(segment, row, state, last.get("observed_at"))
    return Batch(segment, row, "interrupted" if segment.imported else "recording")
