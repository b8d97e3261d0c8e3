"""Model calls: gated as tools are, with their tokens and cost. What is not known is not zero."""

import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Literal, Self

from wakelog.bus.barrier import Barrier, Block
from wakelog.bus.drafts import Call, current
from wakelog.model.jsontext import MAX_SAFE_INTEGER, JsonObject
from wakelog.otel.context import enter_span_of
from wakelog.recording.calls import draft_end, open_call
from wakelog.recording.context import enclosing
from wakelog.recording.notes import memory_of, named, note, who
from wakelog.recording.targets import target
from wakelog.recording.toolcall import cleared

OPEN_MODEL_CALLS = "model calls"


class ModelCall(Block["ModelCall"]):
    """One attempt at a model, as a `with` or `async with` block. Outside a run it does nothing.

    `attempt` counts from 0; a later one is recorded as a retry.
    """

    def __init__(self, name: str, *, provider: str | None = None, attempt: int = 0) -> None:
        self._name, self._provider, self._attempt = name, provider, attempt
        self._call: Call | None = None
        self._outer: Call | Literal[False] | None = None
        self._leave_span: Callable[[], object] | None = None
        self._usage: JsonObject = {}
        self._cost: JsonObject = {"status": "unknown", "cost_micros": None}

    def usage(
        self,
        *,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cached_input_tokens: int | None = None,
        reasoning_tokens: int | None = None,
        cost: float | Decimal | None = None,
        currency: str = "USD",
    ) -> None:
        """What the provider reported. Cached and reasoning tokens are part of the other two."""
        counts = {
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "cached_input_tokens": cached_input_tokens,
            "reasoning_tokens": reasoning_tokens,
        }
        self._usage |= {key: count for key, count in counts.items() if _is_count(count)}
        amount = Decimal(str(cost)) if type(cost) in (int, float, Decimal) else Decimal("NaN")
        if amount.is_finite() and 0 <= amount < 10**9 and re.fullmatch("[A-Z]{3}", str(currency)):
            micros = str(round(amount * 1_000_000))
            self._cost = {"status": "reported", "currency": currency, "cost_micros": micros}

    def begin(self) -> bool:
        """For a callback, in place of `with`. Without an `__exit__`, it ends with its agent."""
        if call := self.__enter__()._call:
            memory_of(call, "agent:").setdefault(OPEN_MODEL_CALLS, set()).add(self)
        return call is not None

    def entered(self) -> Self:
        return self

    def leaving(self, error: BaseException | None) -> Iterable[Barrier]:
        call, self._call = self._call, None
        if call is None:
            return ()
        memory_of(call, "agent:").get(OPEN_MODEL_CALLS, set()).discard(self)
        if current.get() is call:
            current.set(self._outer)
            if self._leave_span:
                self._leave_span()
        if call.dispatched:
            note(call, "provider_cost_recorded", self._cost | {"agent_ref": who(call)["agent_ref"]})
        facts = self._facts(call) | ({"usage": self._usage} if self._usage else {})
        if not call.dispatched:
            facts["effect_state"] = "not_dispatched"
        draft_end(call, error, None, facts)
        return ()

    def entering(self) -> Iterable[Barrier]:
        parent, self._outer = enclosing(), current.get()
        if not parent or parent.buffer.inherited:
            return
        if parent.target.ref == f"model:{self._name}":  # Another adapter has it.
            return
        parent.buffer.raise_if_failed()
        if not parent.buffer.recording:
            return
        facts = self._facts(parent)
        if attempt := facts["provider_attempt"]:
            retry = {"provider_attempt": attempt - 1, "next_provider_attempt": attempt}
            note(parent, "agent_decision_provider_retry_scheduled", facts | retry | who(parent))
        self._call = call = open_call(parent, target(f"model:{self._name}"), None, facts)
        current.set(call)
        yield from cleared(call)
        call.dispatched, self._leave_span = True, enter_span_of(call)

    def _facts(self, call: Call) -> JsonObject:
        names = {"model_id": self._name, "provider_name": self._provider}
        return {
            "provider_attempt": self._attempt if _is_count(self._attempt) else 0,
            "provider_metadata": {key: named(call, name) for key, name in names.items() if name},
        }


model_call = ModelCall


def _is_count(value: object) -> bool:
    return type(value) is int and 0 <= value <= MAX_SAFE_INTEGER
