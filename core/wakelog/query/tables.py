"""Changes to the index's rows. They gather in memory, and are written many at a time."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import astuple

from wakelog.query import rollups
from wakelog.query.database import Database, listed, marks
from wakelog.query.schema import CALLS, RUNS, TERMS
from wakelog.views.call_row import CallRow
from wakelog.views.labels import WHOLE_RUN, Scope

AT_ONCE = 500
TICK_US = 1000  # A call may start up to this long after the time of its event.

_CALL_COLUMNS = CallRow.__struct_fields__
_USUAL = _CALL_COLUMNS.index("error")  # Most calls need only the columns before this one.
_CALLS_AT_ONCE = 20_000


class RunRow(msgspec.Struct, gc=False):
    """A run. The fields that are bytes hold JSON, and those up to `totals` are shown to users."""

    id: int  # The position of the run's first segment.
    run_id: str
    state: str
    name: str
    started_at: str | None = None
    ended_at: str | None = None
    event_count: int = 0
    segment_count: int = 0
    tenant: str | None = None
    user: str | None = None
    session: str | None = None
    error: str | None = None
    duration_ms: float | None = None
    totals: bytes = b"[]"
    latest: int = 0  # The position of the run's latest segment.
    started_us: int | None = None
    last_us: int | None = None  # The time of the run's last event.
    latest_id: str = ""  # The id of its latest segment.
    end_index: int = 0  # The events before this index have been read.
    labels: bytes = b"{}"  # The labels of its own block, and whether nested blocks differ.
    waits: bytes | None = None
    problem: str | None = None
    watched_until: int | None = None  # Until then, in seconds since 1970, the run may grow.
    reading: bytes | None = None  # The state of the fold of a segment that may grow.
    is_mixed: int = 0  # This is 1 if a call may have other labels than the run.
    has_strays: int = 0  # This is 1 if a call may start outside the run's time, or have no time.

    def compare_with(self, calls: Sequence[CallRow]) -> None:
        labels = {(call.tenant, call.user, call.session) for call in calls}
        self.is_mixed |= labels != {(self.tenant, self.user, self.session)}
        times = range(0)
        if self.started_us is not None and self.last_us is not None:
            times = range(self.started_us, self.last_us + TICK_US)
        self.has_strays |= any(c.started_us is None or c.started_us not in times for c in calls)


def run_rows(database: Database, condition: str, *values: object) -> list[RunRow]:
    query = f"SELECT {listed(RunRow.__struct_fields__)} FROM {RUNS} r WHERE {condition}"
    return list(itertools.starmap(RunRow, database.rows(query, *values)))


def call_rows(
    database: Database, condition: str, *values: object, after: Sequence[int] = (0, 0, 0)
) -> Iterator[list[CallRow]]:
    """Yield the calls in the order of their runs and their starts, many at a time."""
    query = f"""
        SELECT {listed(_CALL_COLUMNS)} FROM {CALLS} c
        WHERE (run, segment, position) > (?, ?, ?) AND {condition}
        ORDER BY run, segment, position LIMIT {_CALLS_AT_ONCE}"""
    while found := database.rows(query, *after, *values):
        yield list(itertools.starmap(CallRow, found))
        if len(found) < _CALLS_AT_ONCE:
            return
        after = found[-1][:3]


class Tables:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._changes = rollups.Changes()
        self._count = 0
        self._calls: list[CallRow] = []
        self._runs: dict[int, RunRow] = {}
        self._terms: set[tuple[str, int, int]] = set()
        self._withdrawn: list[CallRow] = []
        self._stored_runs: set[int] = set()  # These runs may have rows already.

    @property
    def is_full(self) -> bool:
        """Whether enough has changed since `write_all` to be worth a commit."""
        return self._count + len(self._terms) >= _CALLS_AT_ONCE

    def reopen(self, run: RunRow) -> None:
        """Say that a run whose row has been written is about to change."""
        self._stored_runs.add(run.id)
        self._count_run(run, -1)

    def put_run(self, run: RunRow) -> None:
        self._runs[run.id] = run
        self._count += 1
        self._count_run(run, 1)

    def _count_run(self, run: RunRow, sign: int) -> None:
        self._changes.add_run(run.state, run.tenant, run.started_us, run.duration_ms, sign)

    def add_terms(self, run: RunRow, scope: int, terms: Iterable[str]) -> None:
        self._terms.update([(term, run.id, scope) for term in terms])

    def add_calls(self, run: RunRow, calls: list[CallRow]) -> None:
        self._calls += calls
        self._count += len(calls)
        self._changes.add(calls, run.name, 1)

    def withdraw_calls(self, run: RunRow, calls: list[CallRow]) -> None:
        """Take back the rows of calls that were open when they were written."""
        self._withdrawn += calls
        self._changes.add(calls, run.name, -1)

    def scope_of_call(self, run: int, segment: int, position: int) -> Scope | None:
        """Return the nested scope that a call whose row has been written is in, if any."""
        rows = self._database.rows
        query = f"""
            SELECT scope, tenant, "user", session FROM {CALLS}
            WHERE run = ? AND segment = ? AND position = ? AND scope <> {WHOLE_RUN}"""
        for scope, tenant, user, session in rows(query, run, segment, position):
            terms = rows(f"SELECT term FROM {TERMS} WHERE run = ? AND scope = ?", run, scope)
            return Scope(scope, tenant, user, session, tuple(term for (term,) in terms))
        return None

    def drop(self, runs: Sequence[RunRow], *, have_left: bool = False) -> None:
        """Delete all rows of these runs, which have no rows that are still to be written."""
        self._changes.write(self._database)
        for some in itertools.batched(runs, AT_ONCE, strict=False):
            names = {run.id: run.name for run in some}
            among = marks(list(names))
            for calls in call_rows(self._database, f"run IN {among}", *names):
                for run, own in itertools.groupby(calls, lambda call: call.run):
                    self._changes.add(own, names[run], -1)
                self._changes.write(self._database, spares_lifetime=have_left)
            for each in some:
                self._count_run(each, -1)
            for table, column in ((CALLS, "run"), (TERMS, "run"), (RUNS, "id")):
                self._database.rows(f"DELETE FROM {table} WHERE {column} IN {among}", *names)

    def write_all(self) -> None:
        self.write()
        self._changes.write(self._database)
        self._count = 0

    def write(self) -> None:
        """Write all but the totals, which nothing reads before the commit."""
        self._delete_what_is_replaced()
        usual, others = [], []
        for call in self._calls:
            if call.kind == "model" or call.error or call.effect_id or call.effect_state:
                others.append(astuple(call))
            else:
                usual.append(astuple(call)[:_USUAL])
        self._insert(CALLS, _CALL_COLUMNS[:_USUAL], usual)
        self._insert(CALLS, _CALL_COLUMNS, others)
        self._insert(TERMS, ("term", "run", "scope"), sorted(self._terms))
        self._insert(RUNS, RunRow.__struct_fields__, [astuple(r) for r in self._runs.values()])
        self._calls, self._withdrawn, self._runs = [], [], {}
        self._terms, self._stored_runs = set(), set()

    def _delete_what_is_replaced(self) -> None:
        rows = self._database.rows
        for (run, segment), calls in itertools.groupby(self._withdrawn, _segment_of):
            for some in itertools.batched((call.position for call in calls), AT_ONCE, strict=False):
                condition = f"run = ? AND segment = ? AND position IN {marks(some)}"
                rows(f"DELETE FROM {CALLS} WHERE {condition}", run, segment, *some)
        for runs in itertools.batched(self._stored_runs & self._runs.keys(), AT_ONCE, strict=False):
            rows(f"DELETE FROM {RUNS} WHERE id IN {marks(runs)}", *runs)
            held = f"SELECT term, run, scope FROM {TERMS} WHERE scope = ? AND run IN {marks(runs)}"
            self._terms.difference_update(rows(held, WHOLE_RUN, *runs))

    def _insert(self, table: str, columns: Sequence[str], rows: list[Any]) -> None:
        if rows:
            self._database.insert(table, columns, rows)


def _segment_of(call: CallRow) -> tuple[int, int]:
    return call.run, call.segment
