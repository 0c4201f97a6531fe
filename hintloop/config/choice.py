"""Chooses a service, model and key from arguments and variables."""

import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from hintloop.config.paths import home
from hintloop.config.services import KEY_VARIABLES, SERVICES, Service
from hintloop.config.variables import Variables
from hintloop.errors import ConfigError

_OPENROUTER = SERVICES["openrouter"]


@dataclass(frozen=True)
class Choice:
    service: Service
    model: str
    base_url: str
    api_key: str = field(repr=False)
    max_tokens: int | None = None
    notice: str | None = None


def choose(
    variables: Variables,
    provider: str | None = None,
    model: str | None = None,
    api_key: str | None = None,
    base_url: str | None = None,
) -> Choice:
    api_key = (api_key or "").strip()
    model = model or variables.get("DEFAULT_MODEL")
    service = _service(provider or variables.get("PROVIDER"), model, api_key, variables)
    model = model or service.default_model
    base_url = base_url or variables.get(service.url_variable) or service.base_url
    if urlsplit(base_url).scheme not in ("http", "https"):
        raise ConfigError(f"The base URL must start with http:// or https://, not {base_url!r}.")
    max_tokens = variables.number("MAX_TOKENS")

    if key := api_key or variables.get(service.key_variable):
        return Choice(service, model, base_url, _usable(key, service), max_tokens)

    # Whoever changed the base URL chose where their code goes.
    may_fall_back = service.openrouter_vendor and base_url.rstrip("/") == service.base_url
    if may_fall_back and (key := variables.get(_OPENROUTER.key_variable)):
        model = _openrouter_id(service, model)
        url = variables.get(_OPENROUTER.url_variable) or _OPENROUTER.base_url
        notice = f"{service.key_variable} is not set, so {model} is used through OpenRouter."
        return Choice(_OPENROUTER, model, url, _usable(key, _OPENROUTER), max_tokens, notice)

    others = ", ".join(name for name in KEY_VARIABLES if name != service.key_variable)
    raise ConfigError(
        f"No API key for {service.name}. Set {service.key_variable} in the environment or in "
        f"{home() / '.env'}. Other providers read {others}."
    )


def _service(name: str | None, model: str | None, api_key: str, variables: Variables) -> Service:
    if name:
        if name.lower() not in SERVICES:
            raise ConfigError(f"Unknown provider {name!r}. Use one of {', '.join(SERVICES)}.")
        return SERVICES[name.lower()]
    if model and "/" in model:
        return _OPENROUTER
    rows = SERVICES.values()
    implied = [row for row in rows if model and model.startswith(row.model_prefixes)]
    keyed = [row for row in rows if not api_key and variables.get(row.key_variable)]
    return next(iter([*implied, *keyed, *rows]))


def _usable(key: str, service: Service) -> str:
    # The HTTP library would quote a bad header, and with it the key.
    if not re.fullmatch(r"[!-~]+", key):
        raise ConfigError(f"The {service.name} key has a space or a character that no key has.")
    return key


def _openrouter_id(service: Service, model: str) -> str:
    if "/" in model:
        return model
    undated = re.sub(r"-\d{8}$", "", model)
    dotted = re.sub(r"(?<=-\d)-(?=\d\b)", ".", undated)
    return f"{service.openrouter_vendor}/{dotted}"
