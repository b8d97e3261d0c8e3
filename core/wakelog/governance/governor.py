"""Budgets, time-outs and cancellation. Each acts by refusing the next dispatch, and all later."""

import copy
import time
import weakref
from collections import Counter
from collections.abc import Iterator

from wakelog.bus.drafts import Call
from wakelog.errors import BudgetExceeded, Cancelled, Paused, Stop
from wakelog.governance.terms import Budget, Terms
from wakelog.model.jsontext import JsonObject
from wakelog.recording.notes import ancestry, named, note, who

_TIME = "max_run_ms"
# For each kind of target: the field of `Budget`, Touba's kind of budget, and the error's code.
_BUDGETS = {
    "": ("seconds", _TIME, "RunTimeBudgetExceeded"),
    "function": ("steps", "max_steps", "StepBudgetExceeded"),
    "tool": ("tool_calls", "max_tool_calls", "ToolCallBudgetExceeded"),
    "agent": ("agent_calls", "max_agent_invocations", "AgentInvocationBudgetExceeded"),
    "model": ("model_calls", "max_provider_calls", "ProviderCallBudgetExceeded"),
}
_CODES = {kind: code for _, kind, code in _BUDGETS.values()}

with_tenants: weakref.WeakSet["Governor"] = weakref.WeakSet()  # The open ones.


class Governor:
    """Holds one block to its terms: a run, or a nested scope."""

    def __init__(self, call: Call, terms: Terms, ref: str) -> None:
        """`ref` names the block in every segment."""
        self.terms = terms
        self.stop: Stop | None = None
        self.exceeded: JsonObject = {}  # Which budget, if that is why it has stopped.
        self._started = time.monotonic()
        self._ref, run = ref, call.run
        earlier, given = run.history.limits.get(self._ref, {}), _limits(terms.budget)
        self._limits = {kind: earlier[kind] for kind in earlier if kind in _CODES} | given
        self._consumed = Counter(run.history.consumed.get(self._ref, {}))
        self._earlier_ms = self._consumed[_TIME]
        for kind in self._limits:
            source = "host_policy" if kind in given else "checkpoint"
            note(call, "budget_limit_checked", self._facts(kind) | {"authority_source": source})
        if self._limits or terms.timeout is not None:
            call.buffer.governed = True
        if terms.tenant is not None:
            with_tenants.add(self)

    def close(self, call: Call) -> None:
        with_tenants.discard(self)
        self.consume(call, _TIME, {})

    def check(self, call: Call, kind: str | None, target: JsonObject) -> None:
        """Sets `stop` if the next dispatch would go past a limit."""
        elapsed_ms, timeout = self._elapsed_ms(), self.terms.timeout
        if timeout is not None and elapsed_ms >= timeout * 1000:
            facts = {"timeout_ms": round(timeout * 1000), "elapsed_ms": elapsed_ms}
            note(call, "run_timeout_exceeded", facts | cause("timeout"))
            self.stop = _cancellation(call, "timeout", "runtime")
            return
        for each in (_TIME, kind):
            if each in self._limits and (wanted := self._next(each)) > self._limits[each]:
                facts = {**self._facts(each), "attempted_value": wanted, **target}
                note(call, "budget_limit_exceeded", facts | {"reason": "budget_exhausted"})
                problem = f"the budget {each} of {self._limits[each]:,} is used up"
                self.stop = BudgetExceeded(problem, _CODES[each])
                self.exceeded = {**self._facts(each), "consumed_value": self._consumed[each]}
                return

    def consume(self, call: Call, kind: str | None, target: JsonObject) -> None:
        if kind in self._limits:
            self._consumed[kind] = value = self._next(kind)
            note(call, "budget_consumed", {**self._facts(kind), "consumed_value": value, **target})

    def _next(self, kind: str) -> int:
        return self._earlier_ms + self._elapsed_ms() if kind == _TIME else self._consumed[kind] + 1

    def _elapsed_ms(self) -> int:
        return int((time.monotonic() - self._started) * 1000)

    def _facts(self, kind: str) -> JsonObject:
        limit = {"budget_kind": kind, "limit_value": self._limits[kind]}
        return limit | {"authority_source": "host_policy", "budget_ref": self._ref}


def governors(call: Call | None) -> Iterator[Governor]:
    """Innermost first."""
    return (each.governor for each in ancestry(call) if each.governor)


def tenant_of(call: Call | None) -> str | None:
    tenants = (each.terms.tenant for each in governors(call))
    return next((str(tenant) for tenant in tenants if tenant is not None), None)


def admit(caller: Call, target_ref: str, *, charge: bool = True) -> None:
    """Raise the `Stop` that is in force, or else charge this dispatch to every budget above it."""
    run, sort = caller.run, target_ref.partition(":")[0]
    kind = _BUDGETS[sort][1] if charge and sort in _BUDGETS else None
    target = {"target_ref": named(caller, target_ref), **who(caller)}
    with run.lock:
        if run.stop is None and (scope := caller.buffer.killed):
            note(caller, "kill_switch_enabled", cause("kill_switch", scope))
            run.stop = _cancellation(caller, "kill_switch", scope)
        if run.stop is not None:
            raise _refusal(caller, run.stop, target)
        for governor in (above := list(governors(caller))):
            if governor.stop is None:
                governor.check(caller, kind, target)
            is_paid_for = not charge and governor.exceeded.get("budget_kind", _TIME) != _TIME
            if governor.stop is not None and not is_paid_for:
                raise _refusal(caller, governor.stop, target | governor.exceeded)
        for governor in above if charge else ():
            governor.consume(caller, kind, target)
            if sort in ("tool", "model"):  # So that a crash forgets little of the time.
                governor.consume(caller, _TIME, target)


def cancel(root: Call) -> None:
    with root.run.lock:
        if root.run.open and root.run.stop is None:
            root.run.stop = _cancellation(root, "cancelled", "runtime")
            root.buffer.governed = True


def cause(reason: str, scope: str = "runtime") -> JsonObject:
    """Why a run is cancelled, in Touba's words."""
    source = "host" if reason == "cancelled" else reason
    return {"authority_source": source, "reason": reason, "scope": scope}


def _cancellation(call: Call, reason: str, scope: str) -> Cancelled:
    note(call, "run_cancel_requested", cause(reason, scope))
    return Cancelled(f"run {call.run.id} was stopped: {reason.replace('_', ' ')}", reason)


def _refusal(caller: Call, stop: Stop, facts: JsonObject) -> Stop:
    if isinstance(stop, BudgetExceeded):
        note(caller, "dispatch_refused_budget_exceeded", facts | {"runtime_error_code": stop.code})
    elif not isinstance(stop, Paused):
        note(caller, "dispatch_refused_cancelled", facts | {"reason": stop.code})
    return copy.copy(stop)


def _limits(budget: Budget | None) -> dict[str, int]:
    given = ((kind, getattr(budget, field, None)) for field, kind, _ in _BUDGETS.values())
    return {
        kind: round(value * 1000) if kind == _TIME else value
        for kind, value in given
        if value is not None
    }
