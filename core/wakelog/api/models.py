"""Model calls are gated as tools are, with their tokens and cost. What is not known is not zero."""

import re
import time
import weakref
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, TypeGuard

from msgspec.structs import replace

from wakelog.api import captured
from wakelog.base.errors import SettingsError
from wakelog.bus.barrier import Wait, Waits
from wakelog.bus.drafts import Parcel
from wakelog.format import jsontext, kinds
from wakelog.format.events import Facts
from wakelog.format.jsontext import MAX_SAFE_INTEGER
from wakelog.format.payloads import DecisionRequested, ModelAttempt, ModelCost, ModelEnding
from wakelog.redaction.content import CUT, Piece, pieces_of_answers
from wakelog.runtime import limits, runs, stragglers
from wakelog.runtime.calls import Call, Context, enclosing, start_call
from wakelog.runtime.lifecycle import GatedCall
from wakelog.runtime.targets import target

OPEN_MODEL_CALLS = "model calls"  # The key, in an agent's memory, of the calls that end with it.
_MOST_REASONS = 128
_FREE = ModelCost("reported", "0", "USD")

# The open calls whose request no client's adapter has seen yet. It adds to one of these what it
# sees, and so records no second call.
awaiting_client: weakref.WeakValueDictionary[int, ModelCall] = weakref.WeakValueDictionary()

_CURRENCY = re.compile("[A-Z]{3}")


class ModelCall(GatedCall):
    """One attempt at a model, as a `with` or `async with` block. Outside a run it does nothing.

    `attempt` counts from 0; a later one is recorded as a retry. Only with `capture` is what
    `input` and `output` are given kept. `timeout`, in seconds, and `max_cost` say what the client
    enforces.
    """

    records_cost = True  # A remote program has no way to report a cost.
    has_client = False  # A client's adapter says what was sent and answered.
    is_from_record = False  # A rerun has answered, so no token was used.
    is_apart = False  # A callback has begun the call, and the request is made outside it.
    begun_in: Context = None

    def __init__(
        self,
        name: str,
        *,
        provider: str | None = None,
        attempt: int = 0,
        operation: str = "chat",
        capture: bool = False,
        timeout: float | None = None,
        max_cost: float | Decimal | None = None,
        currency: str = "USD",
    ) -> None:
        self.name = name
        self._provider = provider
        self.attempt_number = attempt if _is_count(attempt) else 0
        self.operation = operation
        self.capture = checked_capture(capture)
        self._usage: dict[str, int] = {}
        self._counted: dict[str, int] = {}  # The part of the usage that an outlived run holds.
        self._timeout_ms = _scaled(timeout, 1000)
        bound = _micros(max_cost, currency)
        if max_cost is not None and bound is None:
            raise SettingsError("max_cost must be a number from 0, and currency 3 capital letters")
        if timeout is not None and self._timeout_ms is None:
            raise SettingsError("timeout must be a number of seconds, from 0 and below 10^9")
        self._cost = ModelCost("unknown", None, bound and currency, bound)
        self._response_model: str | None = None
        self._finish_reasons: list[str] = []
        self._dispatched_at = 0.0
        self._first_token_us: int | None = None
        self._early_input: tuple[Any, Any] | None = None
        self.sayings: dict[str, list[Piece]] = {}  # The content that the next event is to name.

    def usage(
        self,
        *,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cached_input_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        reasoning_tokens: int | None = None,
        cost: float | Decimal | None = None,
        currency: str = "USD",
    ) -> None:
        """Give what the provider reported. Input and output include cached and reasoning tokens."""
        counts = {
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "cached_input_tokens": cached_input_tokens,
            "cache_write_tokens": cache_write_tokens,
            "reasoning_tokens": reasoning_tokens,
        }
        self._usage |= {key: count for key, count in counts.items() if _is_count(count)}
        if micros := _micros(cost, currency):
            bound = self._cost.reserved_micros if self._cost.currency == currency else None
            self._cost = ModelCost("reported", micros, currency, bound)

    def response(self, *, model: str | None = None, finish_reasons: Iterable[Any] = ()) -> None:
        """Say which model answered, and why it stopped, in the provider's own words."""
        reasons = [finish_reasons] if isinstance(finish_reasons, str) else finish_reasons or ()
        self._finish_reasons = [r for r in reasons if isinstance(r, str)] or self._finish_reasons
        self._response_model = model if model and isinstance(model, str) else self._response_model

    def first_token(self) -> None:
        """Say that a part of the answer has come. Only the first time counts."""
        if self._first_token_us is None and self.dispatched:
            self._first_token_us = int((time.monotonic() - self._dispatched_at) * 1e6)

    def input(self, messages: Any, *, tools: Any = None) -> None:
        """Give what the model is sent. Given before the block, it is on disk before the request."""
        if self.call:
            self._take_input(self.call, messages, tools)
        else:
            self._early_input = messages, tools

    def output(self, answer: Any) -> None:
        """Give the answer: a text, a message, a list of messages, or a client's whole response."""
        if call := self.call:
            answers = captured.answers_in(answer, call.run.pseudonyms)
            if not self._finish_reasons:
                self.response(finish_reasons=[each.get("finish_reason") for each in answers])
            if not self.has_client:
                call.run.note_requested_tools(answers)
            if self.captures(call) and not self.has_client:
                self.sayings["output_digest"] = pieces_of_answers(answers)

    def begin(self) -> bool:
        """Enter the block from a callback, and return whether the call is recorded.

        If `__exit__` is never called, the call ends with its agent.
        """
        if call := self.__enter__().call:
            call.memory_of("agent:").setdefault(OPEN_MODEL_CALLS, set()).add(self)
        return call is not None

    def start(self) -> Waits:
        parent, model, self.own_run = enclosing(), target(f"model:{self.name}"), None
        if not parent or parent.run.buffer.is_from_parent_process:
            return
        if parent.target.ref == model.ref and not self.has_client:
            return  # Another adapter records this call already.
        if not parent.run.is_open:
            parent = self.own_run = yield from stragglers.run_for_call(model.ref, parent)
            parent.run.recorder.adopt(parent.run)
        parent.run.buffer.raise_if_failed()
        number, names = self.attempt_number, self._names(parent)
        if number:
            retry = ModelAttempt(number - 1, names, number, **parent.as_caller())
            parent.note(kinds.AGENT_DECISION_PROVIDER_RETRY_SCHEDULED, retry)
        elif self.operation == "chat" and (parent.agent or not self.has_client):
            _note_request(parent, names)
        facts = ModelAttempt(number, names, timeout_ms=self._timeout_ms)
        if bound := self._cost.reserved_micros:
            facts.reserved_micros, facts.currency = bound, self._cost.currency
        if self.operation != "chat":
            facts.operation = parent.scrubbed(self.operation)
        if self._early_input:
            self._take_input(parent, *self._early_input)
        parcel = self._parcel(parent, facts)
        start_call(Call, parent, model, None, facts, parcel, self.started_at, self)

    def dispatch(self) -> Waits:
        yield from super().dispatch()
        self._dispatched_at = time.monotonic()
        if self.call and not self.has_client:
            awaiting_client[id(self)] = self

    def finish(self, call: Call, error: BaseException | None) -> Iterable[Wait]:
        call.memory_of("agent:").get(OPEN_MODEL_CALLS, set()).discard(self)
        awaiting_client.pop(id(self), None)
        if call.run.ending and self.dispatched and not call.has_ended:
            call = self.go_on_after(call)
        if not call.has_ended:
            self._draft_ending(call, error)
        self.call = None
        return runs.end(self.own_run, error) if self.own_run else ()

    def go_on_after(self, outlived: Call) -> Call:
        """Go on in a run of its own, since the call's run has ended before its answer has."""
        if outlived.has_ended:
            self._counted = dict(self._usage)
        root = self.own_run = stragglers.run_for_rest(outlived)
        facts = ModelAttempt(self.attempt_number, self._names(root))
        if self.operation != "chat":
            facts.operation = root.scrubbed(self.operation)
        at = outlived.started_at  # The duration is that of the whole answer.
        return start_call(Call, root, outlived.target, None, facts, None, at, self)

    def _draft_ending(self, call: Call, error: BaseException | None) -> None:
        at = self.ended_at or time.time()
        usage = {key: max(0, n - self._counted.get(key, 0)) for key, n in self._usage.items()}
        if self.is_from_record:
            usage, self._cost = {"input_tokens": 0, "output_tokens": 0}, _FREE
        elif self.dispatched and call.inherited.limits:
            limits.charge_model_call(
                call,
                self.name,
                self._provider,
                usage,
                self._cost,
                has_failed=error is not None,
                response_model=self._response_model,
            )
        if self.dispatched and self.records_cost:
            cost = replace(self._cost, agent_ref=call.as_caller()["agent_ref"])
            call.note(kinds.PROVIDER_COST_RECORDED, cost)
        ending = ModelEnding(
            provider_attempt=self.attempt_number,
            provider_metadata=self._names(call),
            usage=usage or None,
            response_model=self._response_model and call.scrubbed(self._response_model),
            finish_reasons=[*map(call.scrubbed, self._finish_reasons[:_MOST_REASONS])] or None,
            time_to_first_token_us=self._first_token_us,
            effect_state=None if self.dispatched else "not_dispatched",
        )
        if error is not None and not self.has_client and "output_digest" in self.sayings:
            self.sayings["output_digest"].append(CUT)
        call.end(error, None, ending, self._parcel(call, ending), at)

    def captures(self, call: Call) -> bool:
        return self.capture and call.run.recorder.allows_content

    def _take_input(self, call: Call, messages: Any, tools: Any) -> None:
        if self.captures(call) and not self.has_client:
            offered = captured.pieces_of("tool", tools, call.run.pseudonyms)
            sent = captured.pieces_of("message", messages, call.run.pseudonyms)
            self.sayings["input_digest"] = offered + sent

    def _parcel(self, call: Call, facts: Facts) -> Parcel | None:
        sayings, self.sayings = self.sayings, {}
        return call.run.content.parcel(facts, sayings, None) if sayings else None

    def _names(self, call: Call) -> dict[str, str]:
        names = {"model_id": self.name, "provider_name": self._provider}
        return {key: call.scrubbed(name) for key, name in names.items() if name}


model_call = ModelCall


def checked_capture(capture: object) -> bool:
    """Refuse a text such as "false", which would turn capture on."""
    if not isinstance(capture, bool):
        raise SettingsError("capture must be True or False for a model's calls")
    return capture


def _note_request(caller: Call, names: dict[str, str]) -> None:
    who = caller.as_caller()
    digest = jsontext.digest(jsontext.canonical({**who, "provider_metadata": names}))
    request = DecisionRequested(names, digest.removeprefix("sha256:"), **who)
    caller.note(kinds.AGENT_DECISION_REQUESTED, request)


def _micros(cost: object, currency: object) -> str | None:
    """Return a cost as Touba writes it, or None if it is no cost."""
    micros = _scaled(cost, 1_000_000)
    return str(micros) if micros is not None and _CURRENCY.fullmatch(str(currency)) else None


def _scaled(value: object, factor: int) -> int | None:
    if type(value) not in (int, float, Decimal):
        return None
    amount = Decimal(str(value))
    return round(amount * factor) if amount.is_finite() and 0 <= amount < 10**9 else None


def _is_count(value: object) -> TypeGuard[int]:
    return type(value) is int and 0 <= value <= MAX_SAFE_INTEGER
