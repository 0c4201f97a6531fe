"""Turns whatever went wrong with a request into a `ProviderError` with a next step."""

import re
from typing import Any

from hintloop.config.choice import Choice
from hintloop.errors import ProviderError
from hintloop.text import one_line

_OVERFLOW = re.compile(
    r"prompt (is )?too long|context.length|context window|available context size"
    r"|maximum prompt length|input token count.*exceeds|request_too_large",
    re.IGNORECASE,
)


def from_exception(error: Exception, choice: Choice) -> ProviderError:
    status, body = getattr(error, "status_code", None), getattr(error, "body", None)
    if status or body:
        return from_body(body or str(error), status, choice)
    cause = str(error.__cause__ or error) or type(error).__name__
    message = f"The connection to {choice.base_url} failed: {cause}"
    return ProviderError(message, "connection", retryable=True)


def from_body(body: Any, status: int | None, choice: Choice) -> ProviderError:
    service, whole = choice.service, str(body)
    said = f"{service.name} answered{f' {status}' if status and status != 200 else ''}"
    said = f"{said}: {one_line(_message(body), 600)}"
    if _OVERFLOW.search(whole):
        return ProviderError(said, "context")
    if status in (401, 403):
        return ProviderError(f"{said} Check {service.key_variable}.", "auth")
    if status == 402 or "insufficient_quota" in whole:
        return ProviderError(said, "quota")
    if status == 404:
        return ProviderError(f"{said} Check the model id and the base URL.", "not_found")
    if status == 429 or "rate_limit" in whole:
        return ProviderError(said, "rate_limit", retryable=True)
    if status and 400 <= status < 500 and status not in (408, 409):
        return ProviderError(said, "invalid_request")
    return ProviderError(said, "server", retryable=True)


def ended_early() -> ProviderError:
    return ProviderError("The reply ended before it was complete.", "connection", retryable=True)


def _message(body: Any) -> str:
    if isinstance(body, dict):
        return _message(body.get("error") or body.get("message") or str(body))
    return str(body)
