"""What a resumed run takes over from its earlier segments."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from wakelog.format import jsontext, kinds, payloads
from wakelog.format.documents import Trace
from wakelog.format.jsontext import JsonObject
from wakelog.format.payloads import BudgetStatus, Interaction, Parallel, RunStarted
from wakelog.journal.approvals import Approval

RUN_BUDGET = "run"  # The reference of the budget that the run's own block has.


class Allowance(NamedTuple):
    limit: int
    consumed: int

    def left(self) -> int:
        return self.limit - self.consumed


@dataclass
class History:
    first_start: RunStarted | None = None  # This is None unless the run is resumed.
    # Budgets are kept by their reference, and then by their kind.
    limits: dict[str, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))
    consumed: dict[str, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))
    group_ids: set[str] = field(default_factory=set)
    approvals: dict[str, Approval] = field(default_factory=dict)  # These are by their reference.
    # The references of the budgets that hold for each of a framework's pauses.
    budgets_of_pauses: dict[str | None, list[str]] = field(default_factory=dict)
    taken_on: set[str] = field(default_factory=set)  # These budgets came from another run's pause.

    def add(self, event: JsonObject) -> None:
        kind = event["kind"]
        if kind == kinds.PARALLEL_GROUP_ADMITTED and (group := payloads.read(Parallel, event)):
            self.group_ids.add(str(group.own_group_id or group.group_id))
        elif kind.startswith("human_approval_") and (pause := payloads.read(Interaction, event)):
            if pause.budget_refs:
                self.budgets_of_pauses[pause.approval_ref] = pause.budget_refs
                if kind == kinds.HUMAN_APPROVAL_RESUMED:
                    self.taken_on.update(pause.budget_refs)
        elif kind.startswith("budget_") and (budget := payloads.read(BudgetStatus, event)):
            ref = budget.budget_ref or RUN_BUDGET
            if kind == kinds.BUDGET_LIMIT_CHECKED and budget.limit_value is not None:
                self.limits[ref][budget.budget_kind] = budget.limit_value
            elif kind == kinds.BUDGET_CONSUMED and budget.consumed_value is not None:
                self.consumed[ref][budget.budget_kind] = budget.consumed_value

    def allowances(self, pause_ref: str, *, is_same_run: bool) -> dict[str, Allowance]:
        """Return, for each kind of budget, the one over a pause that has the least left.

        The same run still has its own budgets, and lacks only those that an invocation took on.
        """
        tightest: dict[str, Allowance] = {}
        for ref in self.budgets_of_pauses.get(pause_ref, [RUN_BUDGET]):
            if is_same_run and (ref == RUN_BUDGET or ref not in self.taken_on):
                continue
            for kind, limit in self.limits[ref].items():
                found = Allowance(limit, self.consumed[ref].get(kind, 0))
                tightest[kind] = min(tightest.get(kind, found), found, key=Allowance.left)
        return tightest


def history_of(trace: Trace) -> History:
    history = History(payloads.read(RunStarted, next(trace.events())))
    for segment in trace.segments:
        for chunk in segment.chunks():
            if b'"budget_' in chunk or b'"parallel_' in chunk:
                for event in jsontext.decode_lines(chunk):
                    history.add(event)
    return history
