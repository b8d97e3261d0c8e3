"""Estimates what a model call cost: by the settings' prices, or else by genai-prices' own data."""

import functools
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple

import msgspec

from wakelog.base.shelter import sheltered

type _Rate = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
_THREE_CAPITALS = msgspec.Meta(pattern=r"\A[A-Z]{3}\Z")
type Currency = Annotated[str, _THREE_CAPITALS]

_MINUTE_US = 60_000_000


class Usage(NamedTuple):
    """The tokens of one call. Input and output include the cached and the reasoning tokens."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_input_tokens: int | None = None
    reasoning_tokens: int | None = None
    cache_write_tokens: int | None = None


class Price(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What a million tokens cost. A model that has no `output` price writes no tokens."""

    input: _Rate
    output: _Rate | None = None
    cached_input: _Rate | None = None
    cache_write: _Rate | None = None
    reasoning: _Rate | None = None
    request: _Rate = 0  # This is charged once for each call.
    currency: Currency = "USD"

    def of(self, usage: Usage) -> float | None:
        """Return the cost, or None if a count that matters is unknown or impossible."""
        read, written, cached, reasoned, stored = usage
        if read is None or (written is None and self.output):
            return None
        written, cached, reasoned, stored = written or 0, cached or 0, reasoned or 0, stored or 0
        if cached + stored > read or reasoned > written or (written and self.output is None):
            return None
        output = self.output or 0
        millionths = (
            (read - cached - stored) * self.input
            + stored * (self.input if self.cache_write is None else self.cache_write)
            + cached * (self.input if self.cached_input is None else self.cached_input)
            + (written - reasoned) * output
            + reasoned * (output if self.reasoning is None else self.reasoning)
        )
        return round(millionths / 1e6 + self.request, 9)


type Prices = Mapping[str, Price]
type Cost = tuple[float, str]  # An amount and its currency.


def estimate(
    prices: Prices,
    model: str,
    provider: str | None,
    usage: Usage,
    at_us: int | None,
    response_model: str | None = None,
) -> Cost | None:
    """Return the cost, or None if there is no price or too little usage.

    `prices` may name the model as `provider/model` or alone. `at_us` is the time of the call.
    The bundled data knows the model that answered better than an alias or a deployment's name.
    """
    if usage.input_tokens is None:
        return None
    price = prices.get(f"{provider}/{model}") or prices.get(model)
    if price is None:
        minute = None if at_us is None else at_us // _MINUTE_US
        tiers = _bundled_tiers(response_model, provider, minute) if response_model else []
        tiers = tiers or _bundled_tiers(model, provider, minute)
        price = next((each for start, each in tiers if usage.input_tokens > start), None)
    amount = price.of(usage) if price else None
    return None if price is None or amount is None else (amount, price.currency)


@functools.lru_cache(maxsize=4096)
def _bundled_tiers(model: str, provider: str | None, minute: int | None) -> list[tuple[int, Price]]:
    """Return the prices of that minute, each with the input tokens past which it holds.

    The library's own calculation takes longer than all else that the index does for a call.
    """
    if (known := _bundled_model(model, provider)) is None:
        return []
    at = datetime.now(UTC) if minute is None else datetime.fromtimestamp(minute * 60, UTC)
    rates = vars(known.get_prices(at))
    if rates.get("input_mtok") is None:  # A free model has no rate; others charge by the second.
        return [] if any(rates.values()) else [(-1, Price(0, 0))]
    starts = {tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())}
    return [(start, _price_past(start, rates)) for start in sorted({-1, *starts}, reverse=True)]


def _price_past(start: int, rates: Mapping[str, Any]) -> Price:
    def rate(name: str) -> float | None:
        found = rates.get(name)
        tiers = [tier.price for tier in getattr(found, "tiers", ()) if tier.start <= start]
        found = tiers[-1] if tiers else getattr(found, "base", found)
        return None if found is None else float(found)

    return Price(
        input=rate("input_mtok") or 0,
        output=rate("output_mtok"),
        cached_input=rate("cache_read_mtok"),
        cache_write=rate("cache_write_mtok"),
        reasoning=rate("output_reasoning_mtok"),
        request=(rate("requests_kcount") or 0) / 1000,
    )


@functools.lru_cache(maxsize=4096)
def _bundled_model(model: str, provider: str | None) -> Any:
    return sheltered(_find_model, model, provider)


def _find_model(model: str, provider: str | None) -> Any:
    """A provider that the data does not know, such as a local server, has no price."""
    prefix, _, bare = model.partition("/")
    attempts = [(model, provider), *([(bare, prefix)] if bare and provider is None else [])]
    for name, seller in attempts:
        try:
            return _bundled_data().find_provider_model(name, None, seller, None)[1]
        except LookupError:
            continue
    return None


@functools.cache
def _bundled_data() -> Any:
    """This snapshot is our own, so that a program that runs the updater changes no estimate."""
    from genai_prices.data import providers
    from genai_prices.data_snapshot import DataSnapshot

    return DataSnapshot(providers, from_auto_update=False)
