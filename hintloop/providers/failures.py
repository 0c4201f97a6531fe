"""Turns whatever went wrong with a request into a `ProviderError` with a next step."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from hintloop.config.choice import Choice
from hintloop.config.model_ids import retirement
from hintloop.errors import ProviderError
from hintloop.text import one_line

# Statuses mislead: xAI gives 400 for a bad key, and an error inside a stream comes with 200. So a
# kind is known by its words or by its status, and the first that fits wins.
_KINDS = (
    ("quota", (402,), r"insufficient_quota|billing_error|credit balance|available credits"),
    ("auth", (401,), r"authentication_error|(incorrect|invalid|valid).api.key|api key not valid"),
    ("rate_limit", (429,), r"rate_limit"),
    (
        "context",
        (413,),
        r"(prompt|input) (is )?too long|context.(length|window|limit|size)|model token limit"
        r"|maximum prompt length|input token count.*exceeds|request_too_large",
    ),
    ("refusal", (), r"content_policy_violation|content_filter|invalid_prompt|requires moderation"),
    (
        "reasoning",
        (),
        r"bound to a different conversation|invalid .?signature|thought.signature"
        r"|required (following|'reasoning') item|invalid_encrypted_content"
        r"|thinking.? blocks.*cannot be modified|thinking\.signature|reasoning_content",
    ),
    ("auth", (403,), r"permission_error"),
    ("not_found", (404,), r"not_found_error|model_not_found|model not exist|not a valid model"),
    ("overloaded", (503, 529), r"overloaded"),
    ("server", (408, 409), r"tool_use_failed"),  # Groq's word for a call that came out badly
    ("invalid_request", range(400, 500), r"invalid_request_error"),
)
_RETRYABLE = ("rate_limit", "overloaded", "server")
_IMAGE = re.compile(r"image|\bvision|multi-?modal|media.type|content must be a string", re.I)


class Failure(Exception):
    """A server's own account of an error, found in a reply with a good status."""

    def __init__(self, body: Any) -> None:
        self.body = body


def from_exception(error: Exception, choice: Choice, has_images: bool) -> ProviderError:
    status, body = getattr(error, "status_code", None), getattr(error, "body", None)
    if status or body:
        failure = _from_body(body or str(error), status, choice, has_images)
        failure.retry_after = _retry_after(getattr(getattr(error, "response", None), "headers", {}))
        return failure
    cause = str(error.__cause__ or error) or type(error.__cause__ or error).__name__
    advice = "" if choice.service.hosted else " Is the server running?"
    message = f"The connection to {_shown(choice.base_url)} failed: {cause.rstrip('.')}.{advice}"
    return ProviderError(message, "connection", retryable=True)


def ended_early() -> ProviderError:
    return ProviderError("The reply ended before it was complete.", "connection", retryable=True)


def _from_body(body: Any, status: int | None, choice: Choice, has_images: bool) -> ProviderError:
    details = _details(body)
    if status in (None, 200):
        codes = (details.get("code"), details.get("status_code"))
        status = next((code for code in codes if isinstance(code, int)), None)
    text = one_line(_message(details), 600)
    words = f"{details.get('type')} {details.get('code')} {text}"
    fitting = (
        k for k, statuses, sign in _KINDS if status in statuses or re.search(sign, words, re.I)
    )
    kind = next(fitting, "server")
    # Images are dropped for good, so not for a passing fault, or for a word in the model's name.
    blamed = has_images and _IMAGE.search(words.replace(choice.model, ""))
    if blamed and kind not in ("quota", "auth", "rate_limit", "overloaded"):
        kind = "image"
    said = f"{choice.service.name} answered{f' {status}' if status else ''}: {text}"
    if not said.endswith((".", "!", "?")):
        said += "."
    if advice := _advice(kind, text, choice):
        said += f" {advice}"
    return ProviderError(said, kind, retryable=kind in _RETRYABLE)


def _details(body: Any) -> Mapping[str, Any]:
    if isinstance(body, list) and body:  # Gemini
        return _details(body[0])
    if not isinstance(body, dict):
        return {"message": body}
    return _details(body["error"]) if isinstance(body.get("error"), dict) else body


def _message(details: Mapping[str, Any]) -> str:
    said = next((details[k] for k in ("message", "error", "detail") if details.get(k)), details)
    metadata = details.get("metadata")  # OpenRouter keeps the cause there
    cause = metadata.get("raw") if isinstance(metadata, dict) else None
    return f"{said}: {cause}" if cause else str(said)


def _advice(kind: str, text: str, choice: Choice) -> str | None:
    service = choice.service
    if kind == "auth":
        return f"Check {service.key_variable}." if choice.client is None else None
    if kind == "quota" and "max_tokens" in text:  # OpenRouter wants credit for the longest reply
        return "Add credit, or set a lower MAX_TOKENS."
    if kind == "quota":
        return "Add credit, or use another provider."
    if kind == "context" and service.name == "ollama":
        return "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH."
    if kind == "not_found" and service.name == "ollama":
        return f"Fetch the model with: ollama pull {choice.model}"
    successor = retirement(choice.model) if kind in ("not_found", "invalid_request") else None
    return successor or ("Check the model id and the base URL." if kind == "not_found" else None)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit) and seconds >= 0:
                return seconds
    from email.utils import parsedate_to_datetime

    with suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


def _shown(url: str) -> str:
    return re.sub(r"//[^/]*@|\?.*", lambda match: "//" if match[0][0] == "/" else "", url)
