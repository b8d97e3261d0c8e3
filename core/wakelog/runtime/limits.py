"""Budgets, time-outs and cancellation. Each acts by refusing the next call, and all later ones."""

import copy
import math
import time
from collections import Counter
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from wakelog.base.errors import BudgetExceeded, Cancelled, Paused, Stop
from wakelog.format import kinds
from wakelog.format.jsontext import MAX_SAFE_INTEGER
from wakelog.format.payloads import BudgetStatus, Cancellation, DispatchRefused, ModelCost
from wakelog.runtime.budget_kinds import (
    BUDGETS,
    COST,
    MODEL_CALLS,
    TIME,
    TOKENS,
    code_of,
    limits_in,
    micros_in,
    tokens_in,
)
from wakelog.runtime.calls import Call
from wakelog.runtime.history import Allowance
from wakelog.runtime.terms import Terms
from wakelog.views.prices import Cost, Usage, estimate


class Limits:
    """The budget and the time-out of one block, which is a run or a nested scope."""

    def __init__(self, block: Call, terms: Terms, ref: str) -> None:
        """`ref` names the block in every segment of its run."""
        history = block.run.history
        self.stop: Stop | None = None
        self.exceeded: BudgetStatus | None = None  # The budget that stopped the block, if one did.
        self.ref = ref
        self._timeout = terms.timeout
        self._started = time.monotonic()
        earlier, given = history.limits.get(ref, {}), limits_in(terms.budget)
        self._limits = {kind: earlier[kind] for kind in earlier if code_of(kind)} | given
        self._given = given
        self._uncounted: set[str] = set()  # A call's use of these is unknown.
        self._pause_of: dict[str, str] = {}  # The paused run that each of these is taken from.
        self._consumed = Counter(history.consumed.get(ref, {}))
        self._earlier_ms = self._consumed[TIME]
        for kind in self._limits:
            source = "host_policy" if kind in given else "checkpoint"
            status = replace(self._status(kind), authority_source=source)
            block.note(kinds.BUDGET_LIMIT_CHECKED, status)

    def check(self, caller: Call, kind: str | None, target_ref: str) -> None:
        """Set `stop` if one more call of this kind would go past a limit."""
        elapsed_ms = self._elapsed_ms()
        if self._timeout is not None and elapsed_ms >= self._timeout * 1000:
            cause = cause_of("timeout")
            cause.timeout_ms, cause.elapsed_ms = round(self._timeout * 1000), elapsed_ms
            caller.note(kinds.RUN_TIMEOUT_EXCEEDED, cause)
            self.stop = _cancellation(caller, "timeout")
            return
        for each in (TIME, kind, *(self._usage_kinds() if kind == MODEL_CALLS else ())):
            if each in self._limits and (wanted := self._next_value(each)) > self._limits[each]:
                status = _naming(self._status(each), caller, target_ref)
                status.attempted_value, status.reason = wanted, "budget_exhausted"
                caller.note(kinds.BUDGET_LIMIT_EXCEEDED, status)
                problem = f"the budget {each} of {self._limits[each]:,} is used up"
                if each in self._uncounted:
                    advice = "give call.usage() its tokens and cost, or add to the setting prices"
                    problem = f"the budget {each} cannot count a call of unknown use; {advice}"
                elif run_id := self._pause_of.get(each):
                    advice = f'raise it with wakelog.run(resume="{run_id}", budget=...)'
                    problem = f"{problem}; it comes from the run that paused, so {advice}"
                self.stop = BudgetExceeded(problem, code_of(each))
                self.exceeded = replace(self._status(each), consumed_value=self._consumed[each])
                return

    def consume(self, caller: Call, kind: str | None, target_ref: str | None = None) -> None:
        if kind in self._limits:
            self._consumed[kind] = value = self._next_value(kind)
            status = replace(self._status(kind), consumed_value=value)
            named = _naming(status, caller, target_ref) if target_ref else status
            caller.note(kinds.BUDGET_CONSUMED, named)

    def consume_usage(self, call: Call, usage: Usage, cost: Callable[[], Cost | None]) -> None:
        """Use that is unknown, or in another currency, takes all that is left of its budget."""
        for kind in self._usage_kinds():
            amount = tokens_in(usage) if kind == TOKENS else micros_in(cost(), kind)
            before = self._consumed[kind]
            total = max(before, self._limits[kind]) if amount is None else before + amount
            self._consumed[kind] = min(total, MAX_SAFE_INTEGER)
            status = replace(self._status(kind), consumed_value=self._consumed[kind])
            if amount is None:
                self._uncounted.add(kind)
                status.reason = "usage_unknown"
            call.note(kinds.BUDGET_CONSUMED, status)

    def counted_sorts(self) -> list[str]:
        sorts = [sort for sort in ("tool", "model") if BUDGETS[sort].name in self._limits]
        return [*sorts, "model"] if self._usage_kinds() else sorts

    def _usage_kinds(self) -> list[str]:
        return [kind for kind in self._limits if kind.startswith((TOKENS, COST))]

    def close(self, block: Call) -> None:
        """Stop the clock. Work that outlives the block is still held to its other limits."""
        self.consume(block, TIME)
        self._timeout = None
        self._limits.pop(TIME, None)

    def take_on(self, block: Call, allowances: Mapping[str, Allowance], run_id: str) -> None:
        """Hold a block that has just begun to a paused run's budgets, where they leave less.

        What the block took on in an earlier segment gives way, since a resume may have raised it.
        """
        for kind, other in allowances.items():
            left = self._given.get(kind, math.inf) - self._consumed[kind]
            if code_of(kind) and other.left() < left:
                self._limits[kind], self._consumed[kind] = other
                self._pause_of[kind] = run_id
        self._earlier_ms = self._consumed[TIME]
        self.move_to(block, self.ref)

    def move_to(self, block: Call, ref: str) -> None:
        """Record the limits and their use so far in another run, whose resume reads them there."""
        self.ref = ref
        for kind in self._limits:
            block.note(kinds.BUDGET_LIMIT_CHECKED, self._status(kind))
            used = replace(self._status(kind), consumed_value=self._consumed[kind])
            block.note(kinds.BUDGET_CONSUMED, used)

    def _next_value(self, kind: str) -> int:
        return self._earlier_ms + self._elapsed_ms() if kind == TIME else self._consumed[kind] + 1

    def _elapsed_ms(self) -> int:
        return int((time.monotonic() - self._started) * 1000)

    def _status(self, kind: str) -> BudgetStatus:
        return BudgetStatus(kind, self._limits[kind], "host_policy", self.ref)


def check_limits(caller: Call, target_ref: str, *, charge: bool = True) -> None:
    """Raise the `Stop` that is in force, or else charge this call to every budget above it.

    A call that has been charged is checked again without `charge`. Only time can then stop it.
    """
    run, above = caller.run, caller.inherited.limits
    if not (above or run.stop or run.kill_scope):
        return
    sort = target_ref.partition(":")[0]
    kind = BUDGETS[sort].name if charge and sort in BUDGETS else None
    with run.lock:
        if run.stop is None and run.kill_scope:
            caller.note(kinds.KILL_SWITCH_ENABLED, cause_of("kill_switch", run.kill_scope))
            run.stop = _cancellation(caller, "kill_switch", run.kill_scope)
        if run.stop is not None:
            raise _refusal(caller, target_ref, run.stop)
        for limits in above:
            if limits.stop is None:
                limits.check(caller, kind, target_ref)
            is_out_of_calls = limits.exceeded is not None and limits.exceeded.budget_kind != TIME
            if limits.stop is not None and (charge or not is_out_of_calls):
                raise _refusal(caller, target_ref, limits.stop, limits.exceeded)
        for limits in above if charge else ():
            limits.consume(caller, kind, target_ref)
            if sort in ("tool", "model"):  # This way a crash forgets little of the time.
                limits.consume(caller, TIME, target_ref)


def charge_model_call(
    call: Call,
    model: str,
    provider: str | None,
    counts: Mapping[str, int],
    reported: ModelCost,
    *,
    has_failed: bool = False,
    response_model: str | None = None,
) -> None:
    """Charge the tokens and the cost of a model call that is ending to every budget above it."""
    if has_failed and not counts and reported.cost_micros is None:
        return  # Otherwise one lost connection would use up the whole budget.
    usage = Usage(*map(counts.get, Usage._fields))

    def cost() -> Cost | None:
        if reported.cost_micros is not None:
            return int(reported.cost_micros) / 1e6, reported.currency or "USD"
        prices = call.run.recorder.settings.prices
        known = estimate(prices, model, provider, usage, time.time_ns() // 1000, response_model)
        if known is None and reported.reserved_micros is not None:
            return int(reported.reserved_micros) / 1e6, reported.currency or "USD"
        return known

    with call.run.lock:
        for limits in call.inherited.limits:
            limits.consume_usage(call, usage, cost)


def is_stopped(call: Call) -> bool:
    return bool(call.run.stop) or any(limits.stop for limits in call.inherited.limits)


def counted_sorts(call: Call) -> frozenset[str]:
    """Tell whether the budgets above a call count "tool" calls, "model" calls, or both."""
    return frozenset(sort for limits in call.inherited.limits for sort in limits.counted_sorts())


def cancel(root: Call) -> None:
    run = root.run
    with run.lock:
        if run.is_open and run.stop is None:
            run.stop = _cancellation(root, "cancelled")


def cause_of(reason: str, scope: str = "runtime") -> Cancellation:
    """Say in Touba's words why a run is cancelled."""
    return Cancellation("host" if reason == "cancelled" else reason, reason, scope)


def _cancellation(call: Call, reason: str, scope: str = "runtime") -> Cancelled:
    call.note(kinds.RUN_CANCEL_REQUESTED, cause_of(reason, scope))
    return Cancelled(f"run {call.run.id} was stopped: {reason.replace('_', ' ')}", reason)


def _refusal(
    caller: Call, target_ref: str, stop: Stop, exceeded: BudgetStatus | None = None
) -> Stop:
    """Record that `stop` has refused a call, and return the error to raise."""
    if exceeded is not None:
        status = _naming(replace(exceeded, runtime_error_code=stop.code), caller, target_ref)
        caller.note(kinds.DISPATCH_REFUSED_BUDGET_EXCEEDED, status)
    elif not isinstance(stop, Paused):
        refused = DispatchRefused(caller.scrubbed(target_ref), stop.code, **caller.as_caller())
        caller.note(kinds.DISPATCH_REFUSED_CANCELLED, refused)
    return copy.copy(stop)


def _naming(status: BudgetStatus, caller: Call, target_ref: str) -> BudgetStatus:
    return replace(status, target_ref=caller.scrubbed(target_ref), **caller.as_caller())
