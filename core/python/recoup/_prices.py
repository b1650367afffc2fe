"""What a model's answer costs."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from ._errors import Invalid


@dataclass(frozen=True)
class Tokens:
    """The cached ones are among the input."""

    input_tokens: int
    output_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class Prices:
    """From `genai-prices`, unless the user has given a price for each million tokens."""

    def __init__(self, price: Mapping[str, float] | None) -> None:
        if price is not None and not {"input", "output"} <= price.keys() <= {"input", "cached", "output"}:
            raise Invalid("a price has `input` and `output`, and may have `cached`")
        self._price = price

    def cost(self, model: str, provider: str | None, tokens: Tokens) -> float | None:
        if price := self._price:
            cached = tokens.cache_read_tokens
            cost = (tokens.input_tokens - cached) * price["input"] + cached * price.get(
                "cached", price["input"]
            )
            return (cost + tokens.output_tokens * price["output"]) / 1e6
        from genai_prices import Usage, calc_price

        # One provider's API often serves another's models.
        for seller in dict.fromkeys([provider, None]):
            try:
                return float(calc_price(Usage(**asdict(tokens)), model, provider_id=seller).total_price)
            except LookupError:
                continue
        return None
