"""The model services that hintloop knows, one row each."""

from dataclasses import dataclass
from typing import Literal

Wire = Literal["anthropic", "chat"]


@dataclass(frozen=True)
class Service:
    name: str
    wire: Wire
    base_url: str
    default_model: str
    model_prefixes: tuple[str, ...] = ()  # of the ids that imply this service
    openrouter_vendor: str | None = None  # None: never falls back to OpenRouter
    limit_field: str = "max_tokens"

    @property
    def key_variable(self) -> str:
        return f"{self.name.upper()}_API_KEY"

    @property
    def url_variable(self) -> str:
        return f"{self.name.upper()}_BASE_URL"


_ROWS = (
    Service(
        "anthropic",
        "anthropic",
        "https://api.anthropic.com",
        "claude-sonnet-5-5",
        model_prefixes=("claude-",),
        openrouter_vendor="anthropic",
    ),
    Service(
        "openai",
        "chat",
        "https://api.openai.com/v1",
        "gpt-4.1",
        model_prefixes=("gpt-",),
        openrouter_vendor="openai",
        limit_field="max_completion_tokens",
    ),
    Service("openrouter", "chat", "https://openrouter.ai/api/v1", "anthropic/claude-sonnet-5.5"),
)

SERVICES = {row.name: row for row in _ROWS}
KEY_VARIABLES = tuple(row.key_variable for row in _ROWS)
