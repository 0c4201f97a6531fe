"""Prices and context windows, from the offline data of genai-prices."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from hintloop.config.choice import Choice
from hintloop.config.model_ids import claude_version
from hintloop.events import Usage

_MILLION = 1_000_000


@dataclass(frozen=True)
class Listing:
    context_window: int | None = None
    entry: Any = None  # the library's model, if it has a price

    def cost(self, usage: Usage, searches: int = 0) -> float | None:
        """Sums the rates here, since `calc_price` checks the whole price list on every call."""
        fresh = usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens
        if self.entry is None or fresh < 0:
            return None
        listed = vars(self.entry.get_prices(datetime.now(UTC)))
        rates = {name: rate for name, rate in listed.items() if rate is not None}
        plain = rates.get("input_mtok")
        items = (
            (plain, fresh, _MILLION),
            (rates.get("cache_read_mtok", plain), usage.cache_read_tokens, _MILLION),
            (rates.get("cache_write_mtok", plain), usage.cache_write_tokens, _MILLION),
            (rates.get("output_mtok"), usage.output_tokens, _MILLION),
            (rates.get("web_searches_kcount"), searches, 1000),
            (rates.get("requests_kcount"), 1, 1000),
        )
        return float(sum(_rate(price, usage.input_tokens) * n / per for price, n, per in items))


def _rate(price: Any, input_tokens: int) -> Any:
    """The highest tier that the input passes sets the rate for all of the request."""
    from decimal import Decimal

    from genai_prices.types import TieredPrices

    if isinstance(price, TieredPrices):
        passed = [tier.price for tier in price.tiers if input_tokens > tier.start]
        price = passed[-1] if passed else price.base
    return price or Decimal(0)


def look_up(choice: Choice) -> Listing:
    """Blocks for a moment the first time, while the data loads."""
    if not choice.service.hosted and not choice.base_url.startswith("https:"):
        return Listing()
    import genai_prices

    for model, where in _places(choice):
        try:
            found = genai_prices.calc_price(genai_prices.Usage(input_tokens=1000), model, **where)
        except LookupError:
            continue
        # An entry with no prices comes out as zero, which only a free model may cost.
        priced = found.total_price > 0 or choice.model.endswith(":free")
        window = found.model.context_window or _usual_window(choice.model)
        return Listing(window, found.model if priced else None)
    return Listing(_usual_window(choice.model))


def _places(choice: Choice) -> list[tuple[str, Any]]:
    price_list, model = choice.service.price_list, choice.model
    if not price_list:
        return [(model, {"provider_api_url": choice.base_url})]
    places = [(model, {"provider_id": price_list})]
    if price_list == "openrouter" and ":" not in model:  # it charges the maker's price
        vendor, _, name = model.partition("/")
        places.append((name, {"provider_id": vendor}))
    return places


def _usual_window(model: str) -> int | None:
    """For a Claude model that is newer than the data."""
    return 1_000_000 if (claude_version(model) or (0, 0)) >= (5, 0) else None
