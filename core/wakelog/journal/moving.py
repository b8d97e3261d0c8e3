"""Copies one journal into another, row for row, along with the state of its effects and pauses."""

import functools
import itertools
import logging
from collections.abc import Callable, Iterator

from wakelog.base.errors import Conflict
from wakelog.format import jsontext
from wakelog.journal import content, effects, entries, erasing, older_effects, tombstones
from wakelog.journal.archiving import batches_of, size_of
from wakelog.journal.keys import Keys
from wakelog.journal.reader import Journal, RunRecord, StoredDocument
from wakelog.journal.store import Claim, Store
from wakelog.journal.verification import verify

_COPIED = (entries.PROGRAM, entries.APPROVAL, entries.PAUSE, entries.ARCHIVE, entries.TENANTED)

_log = logging.getLogger("wakelog")


def move_in(
    source: Journal, target: Journal, check_room: Callable[[int], None]
) -> Iterator[tuple[RunRecord, bool]]:
    """Copy `source` into `target`, and yield each run with whether it was new to `target`.

    The copy is safe to repeat, and leaves `source` unchanged. What `target` has erased stays so.
    """
    if any(each.state == "recording" for each in source.store.segments()):
        raise Conflict("that journal is in use; stop its writers first", "JournalInUse")
    verify(source)
    # Entries go first, so that the target never holds a run without its effects.
    erased = {name.removeprefix(entries.ERASED) for name, _ in target.store.entries(entries.ERASED)}
    gone = {run_id for run_id in erased if tombstones.was_erased(target.store, run_id)}
    _copy_entries(source.store, target.store, gone)
    tombstones.copy(source.store, target.store)
    for segments in source.segments_by_run():
        if (run_id := segments[0].segment.run_id) in gone:
            _log.warning("run %s was erased from this journal, and is left out", run_id)
            continue
        ends = {(each.segment, each.end_index) for each in target.store.segments(run_id)}
        if missing := [each for each in segments if (each.segment, each.end_index) not in ends]:
            check_room(size_of(source.store, run_id))
            missing.sort(key=lambda each: each.segment.number)
            documents = (StoredDocument(source.store, each) for each in missing)
            batches = (batch for document in documents for batch in batches_of(document))
            claims = [
                Claim(name, None, value, run_id)
                for name, value in content.of_run(source.store, run_id)
                if run_id not in erased
            ]
            if target.store.append(batches, claims, sync=True).refused:
                raise Conflict(f"the journal has another run {run_id}")
        yield source.run(run_id), bool(missing)


def _copy_entries(source: Store, target: Store, gone: set[str]) -> None:
    older_effects.copy(source, target)  # A process reads this anew when it sees new keys.
    if (keys := Keys.of(source)) is not None:
        own = entries.swap(target, entries.KEYS, None, keys.secret)
        for other in (each.secret for each in (keys, *keys.moved_in) if each.secret != own):
            entries.swap(target, f"{entries.KEYS}:{jsontext.digest(other)}", None, other)
    remains = {name for name, _ in erasing.remains_of(source, gone)}
    copied = (entry for prefix in _COPIED for entry in source.entries(prefix))
    claims = [Claim(name, None, value) for name, value in copied if name not in remains]
    target.append((), claims, sync=True)
    uncopied = source.entries(entries.EFFECT)
    while claims := [Claim(name, None, value) for name, value in itertools.islice(uncopied, 1000)]:
        for claim, held in zip(claims, target.append((), claims, sync=True).held, strict=True):
            if effects.weight(held) < effects.weight(claim.value):
                keep_stricter = functools.partial(max, claim.value, key=effects.weight)
                entries.update(target, claim.name, keep_stricter)
