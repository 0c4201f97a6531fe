"""Search back ends, for providers that have no search of their own."""

import json
from dataclasses import dataclass

import httpx2

from hintloop.errors import ConfigError, ToolError
from hintloop.extras import require
from hintloop.tools.web import addresses, transfer

_ASKED_FOR = 20  # more than are shown, since the domain lists drop some


@dataclass(frozen=True)
class Hit:
    title: str
    url: str
    excerpt: str = ""


async def searxng(base_url: str, query: str) -> list[Hit]:
    """The user named this server, so it may be a private one."""
    try:
        base = addresses.parse_url(base_url)
    except ToolError as error:
        raise ToolError(f"SEARXNG_URL cannot be used. {error}") from None
    path = base.path.rstrip("/").removesuffix("/search") + "/search"
    url = base.copy_with(path=path).copy_merge_params({"q": query, "format": "json"})
    response, body = await transfer.get(url, await addresses.resolve(url))
    if not response.is_success:
        raise ToolError(f"SearXNG answered HTTP {response.status_code}. {_advice(response)}")
    try:
        results = json.loads(body)["results"]
        return [Hit(r.get("title") or "", r["url"], r.get("content") or "") for r in results]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ToolError("The server at SEARXNG_URL did not answer with SearXNG's JSON.") from None


def _advice(response: httpx2.Response) -> str:
    if response.status_code == 403:
        return "The user must add json to search.formats in its settings.yml."
    if response.has_redirect_location:
        return "The user should set SEARXNG_URL to the address that it redirects to."
    return "Try again later, or ask the user to check SEARXNG_URL."


def ddgs(query: str) -> list[Hit]:
    try:
        library = require("ddgs", "websearch", "Searching without one")
    except ConfigError as error:
        raise ToolError(
            "No web search is set up. The user can set SEARXNG_URL to a SearXNG server. "
            f"{error}\nMeanwhile, use WebFetch on an address that you know."
        ) from None
    try:
        results = library.DDGS().text(query, max_results=_ASKED_FOR)
    except library.exceptions.DDGSException as error:
        if "no results" in str(error).lower():
            return []
        raise ToolError(f"The search failed: {error}. Try again later.") from None
    return [Hit(result["title"], result["href"], result["body"]) for result in results]
