"""The kinds of budget, as Touba names them, and the units in which each is counted."""

import math
from typing import NamedTuple

from wakelog.runtime.terms import Budget
from wakelog.views.prices import Cost, Usage


class _BudgetKind(NamedTuple):
    field: str  # Its field in `Budget`.
    name: str  # Touba's name for it.
    error_code: str


TIME = "max_run_ms"
# Each sort of target is charged to one kind of budget, and time is charged to all of them.
BUDGETS = {
    "": _BudgetKind("seconds", TIME, "RunTimeBudgetExceeded"),
    "function": _BudgetKind("steps", "max_steps", "StepBudgetExceeded"),
    "tool": _BudgetKind("tool_calls", "max_tool_calls", "ToolCallBudgetExceeded"),
    "agent": _BudgetKind("agent_calls", "max_agent_invocations", "AgentInvocationBudgetExceeded"),
    "model": _BudgetKind("model_calls", "max_provider_calls", "ProviderCallBudgetExceeded"),
}
# Tokens and cost are known only after a model call. The name of a cost ends with its currency.
TOKENS, COST = "max_tokens", "max_cost_micros"
_ERROR_CODES = {kind.name: kind.error_code for kind in BUDGETS.values()} | {
    TOKENS: "TokenBudgetExceeded",
    COST: "CostBudgetExceeded",
}
MODEL_CALLS = BUDGETS["model"].name


def limits_in(budget: Budget | None) -> dict[str, int]:
    given = ((kind.name, getattr(budget, kind.field, None)) for kind in BUDGETS.values())
    limits = {
        name: round(value * 1000) if name == TIME else value
        for name, value in given
        if value is not None
    }
    if budget is not None and budget.tokens is not None:
        limits[TOKENS] = budget.tokens
    if budget is not None and budget.cost is not None:
        limits[f"{COST}:{budget.currency}"] = round(budget.cost * 1e6)
    return limits


def code_of(kind: str) -> str | None:
    return _ERROR_CODES.get(kind.partition(":")[0])


def tokens_in(usage: Usage) -> int | None:
    """A model that embeds writes no tokens."""
    return None if usage.input_tokens is None else usage.input_tokens + (usage.output_tokens or 0)


def micros_in(cost: Cost | None, kind: str) -> int | None:
    """Round up, so that many cheap calls cannot count as nothing."""
    if cost is None or not kind.endswith(f":{cost[1]}"):
        return None
    return math.ceil(round(cost[0] * 1e6, 3))
