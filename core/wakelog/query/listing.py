"""Lists the runs and the calls that filters match."""

import itertools
from dataclasses import dataclass
from typing import Any

from wakelog.format.jsontext import JsonObject
from wakelog.journal.reader import RunRecord
from wakelog.query.database import Database, marks
from wakelog.query.exporting import flat_row
from wakelog.query.rollups import decode_untimed
from wakelog.query.schema import CALLS, RUNS, TERMS
from wakelog.query.selecting import Selection, Sql, among, joined, storable_id
from wakelog.query.tables import AT_ONCE, call_rows
from wakelog.views.call_row import CallRow
from wakelog.views.labels import WHOLE_RUN

_SHOWN = """
    run_id, state, name, started_at, ended_at, event_count, segment_count,
    tenant, "user", session, error, duration_ms, totals, latest"""


@dataclass(frozen=True, slots=True)
class RunSummary(RunRecord):
    """A run with its labels and its totals, which are those of `stats`."""

    tenant: str | None
    user: str | None
    session: str | None
    error: str | None
    duration_ms: float | None
    calls: int
    failures: int
    refusals: int
    input_tokens: int | None
    output_tokens: int | None
    tokens_unknown_calls: int
    cost: float | None
    currency: str | None
    costs: dict[str, float]
    cost_unknown_calls: int
    cost_estimated_calls: int


def oldest_first(database: Database, selection: Selection) -> list[RunSummary]:
    condition = selection.of_runs()
    query = f"SELECT {_SHOWN} FROM {RUNS} r WHERE {condition.text} ORDER BY id"
    return [_summary(row) for row in database.rows(query, *condition.values)]


def newest_first(
    database: Database, selection: Selection, limit: int, before: int | None, text: str
) -> list[tuple[int, RunSummary]]:
    """Return runs with their latest segment's position. `text` is a part of a name or an id."""
    parts = [selection.of_runs()]
    if (since := selection.filters.since) is not None:  # Else a quiet hour would read every run.
        recent = database.rows(f"SELECT id FROM {RUNS} WHERE last_us >= ? LIMIT {AT_ONCE}", since)
        parts += [among("id", [run for (run,) in recent])] * (len(recent) < AT_ONCE)
    if before is not None:
        parts.append(Sql("latest < ?", [before]))
    if text:
        test = f"{database.words.position}(lower(name || ' ' || run_id), ?) > 0"
        parts.append(Sql(test, [storable_id(text.lower())]))
    condition = joined("AND", parts)
    query = f"SELECT {_SHOWN} FROM {RUNS} r WHERE {condition.text} ORDER BY latest DESC LIMIT ?"
    found = database.rows(query, *condition.values, min(limit, 2**62))
    return [(row[-1], _summary(row)) for row in found]


def ids(database: Database, selection: Selection) -> list[str]:
    condition = selection.of_runs()
    query = f"SELECT run_id FROM {RUNS} r WHERE {condition.text} ORDER BY id"
    return [run_id for (run_id,) in database.rows(query, *condition.values)]


def is_only_theirs(database: Database, selection: Selection, run_id: str) -> bool:
    query = f"""
        SELECT term, scope FROM {TERMS}
        WHERE run = (SELECT id FROM {RUNS} WHERE run_id = ?) AND substr(term, 1, 7) = 'tenant='"""
    found, theirs = database.rows(query, storable_id(run_id)), selection.label_terms("tenant")
    return any(s == WHOLE_RUN for _, s in found) and all(term in theirs for term, _ in found)


def calls_after(
    condition: Sql, after: tuple[int, int, int], database: Database
) -> tuple[list[JsonObject], tuple[int, int, int]]:
    """Return the next calls as flat rows, and the place of the last."""
    pages = call_rows(database, condition.text, *condition.values, after=after)
    if not (calls := next(pages, [])):
        return [], after
    query = f"SELECT id, run_id, name FROM {RUNS} WHERE id IN "
    runs = {
        number: names
        for some in itertools.batched({call.run for call in calls}, AT_ONCE, strict=False)
        for number, *names in database.rows(query + marks(some), *some)
    }
    last = calls[-1]
    rows = [flat_row(call, *runs[call.run]) for call in calls if call.run in runs]
    return rows, (last.run, last.segment, last.position)


def fitting(database: Database, selection: Selection, calls: list[CallRow]) -> list[CallRow]:
    condition, positions = selection.of_calls(), [call.position for call in calls]
    query = f"""
        SELECT position FROM {CALLS} c
        WHERE segment = ? AND position BETWEEN ? AND ? AND {condition.text}"""
    place = (calls[0].segment, min(positions), max(positions))
    found = {position for (position,) in database.rows(query, *place, *condition.values)}
    return [call for call in calls if call.position in found]


def _summary(row: Any) -> RunSummary:
    return RunSummary(*row[:-2], *decode_untimed(row[-2]).figures().values())
