"""Prices and context windows, from the offline data of genai-prices."""

from dataclasses import dataclass
from typing import Any

from hintloop.config.choice import Choice
from hintloop.config.model_ids import claude_version
from hintloop.events import Usage


@dataclass(frozen=True)
class Listing:
    context_window: int | None = None
    entry: Any = None  # the library's provider and model, if it has a price

    def cost(self, usage: Usage, searches: int = 0) -> float | None:
        if self.entry is None:
            return None
        import genai_prices

        provider, model = self.entry
        try:
            counts = genai_prices.Usage(
                input_tokens=usage.input_tokens,
                cache_read_tokens=usage.cache_read_tokens,
                cache_write_tokens=usage.cache_write_tokens,
                output_tokens=usage.output_tokens,
                web_searches=searches or None,
            )
            return float(model.calc_price(counts, provider).total_price)
        except ValueError:  # counts that contradict each other
            return None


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
        return Listing(window, (found.provider, found.model) if priced else None)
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
