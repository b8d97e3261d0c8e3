"""The `calls` exporter: JSON Lines with one flat row for each call, for a warehouse."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import BinaryIO

from wakelog.config import settings
from wakelog.config.hookspecs import hookimpl
from wakelog.format import jsontext
from wakelog.format.documents import Document, Trace
from wakelog.format.jsontext import JsonObject
from wakelog.journal.reader import StoredDocument, in_sequence
from wakelog.query.observed import joined_fold
from wakelog.views import call_rows
from wakelog.views.call_row import CallRow
from wakelog.views.call_rows import RowFold, kind_and_name
from wakelog.views.labels import IsHidden, looks_hidden
from wakelog.views.observed import RUN_PREFIX
from wakelog.views.prices import Prices
from wakelog.views.totals import Totals

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_ROWS_KEPT = 50_000


class CallsExporter:
    __name__ = "calls"

    def __init__(
        self,
        prices: Prices | None = None,
        is_hidden: IsHidden = looks_hidden,
        narrowed: Callable[[str, list[CallRow]], list[CallRow]] = lambda _, calls: calls,
    ) -> None:
        """`narrowed` is given a run's id and some of its calls, and returns those to write."""
        self._prices = settings.resolve({}).prices if prices is None else prices
        self._is_hidden, self._narrowed = is_hidden, narrowed
        self._parts: dict[tuple[str, str, int], list[CallRow]] = {}  # These are yet to be written.
        self._rows_kept = 0

    @hookimpl
    def wakelog_export(self, trace: Trace, out: BinaryIO) -> None:
        whole, pages = trace, None
        part, *others = trace.segments
        if isinstance(part, StoredDocument) and not others and (parts := _all_parts(part)):
            whole, pages = Trace(parts), self._calls_of_part(part.stored.segment.number, parts)
        name = kind_and_name(whole.segments[-1].header["run"]["entry_ref"] or "")[1]
        for calls in pages or calls_of(trace, self._prices, self._is_hidden):
            kept = self._narrowed(trace.run_id, calls)
            out.write(jsontext.encode_lines([flat_row(c, trace.run_id, name) for c in kept]))

    def _calls_of_part(self, number: int, parts: list[StoredDocument]) -> list[list[CallRow]]:
        """Fold the whole run once, and keep the rows of the later parts, whose turn comes next."""
        latest = parts[-1].stored.segment
        run = (latest.run_id, latest.segment_id)
        if (*run, number) not in self._parts:
            if (fold := joined_fold(Trace(parts), self._prices)) is None:
                return []
            if self._rows_kept > _MAX_ROWS_KEPT:
                self._parts, self._rows_kept = {}, 0
            self._parts |= {(*run, later): [] for later in range(number, latest.number + 1)}
            for row in fold.ended:
                if row.segment >= number:
                    self._parts[*run, row.segment].append(row)
            self._rows_kept += len(fold.ended)
        return [self._parts.pop((*run, number))]


def _all_parts(part: StoredDocument) -> list[StoredDocument]:
    """If the segment is one of several of an observed run, return them all."""
    run_id = part.stored.segment.run_id
    segments = in_sequence(part.store.segments(run_id)) if run_id.startswith(RUN_PREFIX) else []
    return [StoredDocument(part.store, each) for each in segments] if segments[1:] else []


def calls_of(
    trace: Trace, prices: Prices, is_hidden: IsHidden = looks_hidden
) -> Iterator[list[CallRow]]:
    if fold := joined_fold(trace, prices):
        yield fold.ended
        return
    for number, document in enumerate(trace.segments):
        yield from _calls_in(document, prices, is_hidden, number)


def _calls_in(
    document: Document, prices: Prices, is_hidden: IsHidden, number: int
) -> Iterator[list[CallRow]]:
    """Yield a segment's calls as they end, and then those that never did."""
    segment = document.stored.segment if isinstance(document, StoredDocument) else None
    is_own = segment is not None and not segment.imported
    key = (0, segment.number if segment else number)
    fold = RowFold(document.header, prices, is_hidden if is_own else looks_hidden, key)
    for chunk in document.chunks():
        fold.add((call_rows.decode_recorded if is_own else call_rows.decode_imported)(chunk))
        if fold.ended:
            yield fold.ended
        fold.ended, fold.scopes, fold.notes = [], [], []
    if fold.open_rows:
        yield fold.open_rows


def totals_of(trace: Trace, prices: Prices) -> Totals:
    """Return what `stats` gives for a run, of any trace, whether or not a journal holds it."""
    totals = Totals()
    for calls in calls_of(trace, prices):
        totals.add_calls(calls)
    return totals


def flat_row(call: CallRow, run_id: str, run_name: str) -> JsonObject:
    return {
        "run_id": run_id,
        "run_name": run_name,
        "segment": call.segment,
        "sequence_index": call.position,
        "parent_index": call.parent,
        "kind": call.kind,
        "name": call.name,
        "tool": call.name if call.kind == "tool" else None,
        "model": call.name if call.kind == "model" else None,
        "agent": call.agent,
        "tenant": call.tenant,
        "user": call.user,
        "session": call.session,
        "started_at": instant(call.started_us),
        "duration_ms": _milliseconds(call.duration_us),
        "outcome": call.outcome,
        "error": call.error,
        "failures": call.failures,
        "refusals": call.refusals,
        "effect_id": call.effect_id,
        "effect_state": call.effect_state,
        "provider": call.provider,
        "operation": call.operation,
        "response_model": call.response_model,
        "finish_reason": call.finish_reason,
        "time_to_first_token_ms": _milliseconds(call.first_token_us),
        "input_tokens": call.input_tokens,
        "output_tokens": call.output_tokens,
        "cached_input_tokens": call.cached_input_tokens,
        "cache_write_tokens": call.cache_write_tokens,
        "reasoning_tokens": call.reasoning_tokens,
        "cost": call.cost,
        "currency": call.currency,
        "cost_source": call.cost_source,
    }


def _milliseconds(microseconds: int | None) -> float | None:
    return None if microseconds is None else microseconds / 1000


def instant(microseconds: int | None) -> str | None:
    if microseconds is None:
        return None
    moment = _EPOCH + timedelta(0, 0, microseconds)
    return f"{moment.isoformat(timespec='microseconds')[:-6]}Z"
