"""Requests outside the conversation. They get no hint and no tools, and count towards the bill."""

from collections.abc import Sequence

from hintloop.errors import ProviderError
from hintloop.events import Event, Retry
from hintloop.loop.context import RunContext
from hintloop.messages import text_message, text_of
from hintloop.providers.protocol import Request


async def ask_small_model(context: RunContext, instructions: str, text: str) -> str:
    async def only_retries(event: Event) -> None:
        if isinstance(event, Retry):
            await context.emit(event)

    request = Request(
        instructions, [], [text_message("user", context.root.state.secrets.hide(text))]
    )
    reply = await context.complete(context.root.models.small, request, only_retries)
    await context.spend(reply.usage)
    if reply.stop == "refusal":
        raise ProviderError("The model refused.", "refusal")
    if reply.stop == "length":
        raise ProviderError("The reply was cut off by the output limit.")
    return text_of(reply.content)


async def search_web(
    context: RunContext, query: str, allowed: Sequence[str], blocked: Sequence[str]
) -> str | None:
    context.check_budget()
    found = await context.root.models.main.search_web(query, allowed, blocked, context.caller)
    if found is None:
        return None
    await context.spend(found[1])
    return found[0]
