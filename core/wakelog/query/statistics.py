"""`stats`: from the totals of whole hours, days or runs, and else from the rows of calls."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from wakelog.base.errors import InvalidQuery
from wakelog.format.jsontext import JsonObject
from wakelog.query.database import Database
from wakelog.query.rollups import (
    DAY_US,
    HOUR_US,
    ROLLUPS,
    TIMELESS,
    decode_totals,
    decode_untimed,
    number_of,
)
from wakelog.query.schema import CALLS, CELLS, RUNS
from wakelog.query.selecting import Selection, Sql, among, joined
from wakelog.query.tables import TICK_US
from wakelog.views.totals import Totals, billionths

_TARGETS = ("tool", "model", "step")
_PERIODS = {"hour": HOUR_US, "day": DAY_US}
_COLUMNS = {
    "kind": "c.kind",
    **{kind: f"CASE WHEN c.kind = '{kind}' THEN c.name END" for kind in _TARGETS},
    "agent": "c.agent",
    "name": f"(SELECT name FROM {RUNS} WHERE id = c.run)",
    "tenant": "c.tenant",
    "user": 'c."user"',
    "session": "c.session",
    "error": "c.error",
}
_OF_RUNS = frozenset({"name", "tenant", "user", "session"})  # A run's row has these keys too.
KEYS = (*_COLUMNS, *_PERIODS)

_SUMS = """
    count(*), sum(failures), sum(refusals), coalesce(sum(input_tokens), 0), count(input_tokens),
    coalesce(sum(output_tokens), 0), count(output_tokens),
    count(cost_source) - count(input_tokens + output_tokens), count(cost_source) - count(cost),
    count(CASE WHEN cost_source = 'estimated' THEN 1 END),
    currency, count(cost), sum(cost), coalesce(sum(duration_us), 0),
    string_agg(CAST(bucket AS text), ',')"""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_END = 2**62

type Groups = dict[tuple[Any, ...], Totals]


def checked_keys(by: str | Iterable[str] | None) -> tuple[str, ...]:
    given = list(by) if isinstance(by, Iterable) and not isinstance(by, str) else [by]
    keys = [key.strip() for each in given if each is not None for key in str(each).split(",")]
    for key in keys:
        if key not in KEYS:
            raise InvalidQuery(f"cannot count by '{key}'; known: {', '.join(KEYS)}")
    return tuple(dict.fromkeys(keys))


def grouped(
    database: Database, selection: Selection, keys: Sequence[str], *, is_timed: bool = True
) -> Groups:
    """Return the totals of the selected calls, for each combination of the keys that occurs.

    Without `is_timed` this is faster, and the durations in the totals must not be used.
    """
    filters, groups = selection.filters, dict[tuple[Any, ...], Totals]()
    kinds = [key for key in keys if key in _TARGETS and "kind" not in keys]
    of_kinds = among("c.kind", kinds) if kinds else Sql("1 = 1")
    needed = {*keys, *filters.given} - {"kind", "since", "until", *_PERIODS}
    rollup = next((number for number, each in enumerate(ROLLUPS) if needed <= each), None)
    if rollup is None and _OF_RUNS.issuperset(keys) and filters.given <= {"since", "until"}:
        parts = _from_runs(database, keys, selection)
    elif rollup is None or "name" in filters.given or (filters.tool and filters.model):
        parts = _from_calls(database, keys, joined("AND", [selection.of_calls(), of_kinds]))
    else:
        fits = joined("AND", [selection.of_shapes(), of_kinds])
        cut = spans(filters.since, filters.until, by_hour="hour" in keys)
        decode = decode_totals if is_timed else decode_untimed
        parts = (
            part for span in cut for part in _from_span(database, keys, fits, rollup, span, decode)
        )
    for key, totals in parts:
        if key in groups:
            groups[key].add(totals)
        else:
            groups[key] = totals
    return groups


def rows_of(groups: Groups, keys: Sequence[str]) -> list[JsonObject]:
    """Return the rows that users see, sorted by their keys. With no key there is always one."""
    rows = []
    for values in sorted(groups or ([] if keys else [()]), key=_nulls_last):
        totals = groups.get(values) or Totals()
        row = dict(zip(keys, map(_shown, keys, values, strict=True), strict=True))
        row |= totals.figures()
        row["p50_ms"], row["p95_ms"], row["p99_ms"] = totals.percentiles_ms(50, 95, 99)
        rows.append(row)
    return rows


def _nulls_last(values: tuple[Any, ...]) -> list[tuple[bool, Any]]:
    return [(value is None, value) for value in values]


def _shown(key: str, value: Any) -> Any:
    if key not in _PERIODS or value is None:
        return value
    start = _EPOCH + timedelta(microseconds=value)
    return f"{start.date()}T{start.hour:02}:00:00Z" if key == "hour" else str(start.date())


def spans(since: int | None, until: int | None, *, by_hour: bool) -> list[tuple[int, int, int]]:
    """Cut a window into whole days, whole hours and the rest, each with the length of its cells."""
    start = since if since is not None else TIMELESS if until is None else TIMELESS + 1
    parts = [(start, _END if until is None else until, 0)]
    for length in (HOUR_US,) if by_hour else (HOUR_US, DAY_US):
        low, high, finer = parts.pop()
        first = low if since is None else -(-low // length) * length
        last = high if until is None else high // length * length
        if first >= last:
            return [*parts, (low, high, finer)]
        parts += [(low, first, finer), (last, high, finer), (first, last, length)]
    return parts


def _from_span(
    database: Database,
    keys: Sequence[str],
    fits: Sql,
    rollup: int,
    span: tuple[int, int, int],
    decode: Callable[[bytes], Totals],
) -> Iterator[tuple[tuple[Any, ...], Totals]]:
    low, high, length = span
    if low >= high:
        return
    if not length:
        within = Sql("c.started_us >= ? AND c.started_us < ?", [low, high])
        yield from _from_calls(database, keys, joined("AND", [within, fits]))
        return
    time = f"nullif(period, {TIMELESS})"
    columns = "".join(f"{_column(key, time, 'c.run_name')}, " for key in keys)
    query = f"""
        SELECT {columns} totals FROM {CELLS} c
        WHERE rollup = ? AND period >= ? AND period < ? AND {fits.text}"""
    for row in database.rows(query, number_of(rollup, length), low, high, *fits.values):
        yield row[:-1], decode(row[-1])


def _from_runs(
    database: Database, keys: Sequence[str], selection: Selection
) -> Iterator[tuple[tuple[Any, ...], Totals]]:
    """Take the totals of each run that lies whole in the window, and the calls of the others."""
    since, until = selection.filters.since, selection.filters.until
    low, high = TIMELESS if since is None else since, _END if until is None else until
    columns = "".join(f'"{key}", ' for key in keys)
    whole = "is_mixed + has_strays = 0 AND started_us >= ? AND last_us <= ?"
    query = f"SELECT {columns} totals FROM {RUNS} WHERE {whole}"
    for row in database.rows(query, low, high - TICK_US):
        if (totals := decode_totals(row[-1])).calls:
            yield row[:-1], totals
    others = f"""c.run IN (
        SELECT id FROM {RUNS} WHERE has_strays = 1 UNION
        SELECT id FROM {RUNS} WHERE last_us > ? AND started_us < ? AND NOT ({whole}))"""
    of_others = Sql(others, [low - TICK_US, high, low, high - TICK_US])
    yield from _from_calls(database, keys, joined("AND", [of_others, selection.of_calls()]))


def _from_calls(
    database: Database, keys: Sequence[str], condition: Sql
) -> Iterator[tuple[tuple[Any, ...], Totals]]:
    columns = "".join(f"{_column(key, 'c.started_us', _COLUMNS['name'])}, " for key in keys)
    numbers = "".join(f"{number}, " for number in range(1, len(keys) + 1))
    query = f"SELECT {columns} {_SUMS} FROM {CALLS} c WHERE {condition.text}"
    for row in database.rows(f"{query} GROUP BY {numbers} currency", *condition.values):
        *counts, currency, priced_calls, cost, duration_us, buckets = row[len(keys) :]
        totals = Totals(*map(int, counts), duration_us=int(duration_us))  # type: ignore[arg-type,misc]
        totals.add_cost(currency, priced_calls, billionths(cost or 0))
        totals.buckets = Counter(msgspec.json.decode(f"[{buckets or ''}]"))
        yield row[: len(keys)], totals


def _column(key: str, time: str, run_name: str) -> str:
    if length := _PERIODS.get(key):  # The remainder of a time before 1970 is negative.
        return f"{time} - ({time} % {length} + {length}) % {length}"
    return run_name if key == "name" else _COLUMNS[key]
