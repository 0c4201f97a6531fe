"""Makes room in the context window, by putting a summary in place of the older turns."""

from collections.abc import Sequence

from hintloop.conversation import size
from hintloop.conversation.history import slimmed
from hintloop.errors import ProviderError
from hintloop.events import Compaction
from hintloop.loop import summary
from hintloop.loop.context import RunContext
from hintloop.loop.session import Session
from hintloop.messages import Block, Message, text_of, unanswered_calls

# Shares of the window.
_START_AT = 0.8
_LATEST_TURNS = 0.2
_SUMMARY = 0.1
_MOST_LATEST_TOKENS, _MOST_SUMMARY_TOKENS = 20_000, 6_000
_SHORTEST_CLIP = 200
_OVERFLOW_ATTEMPTS = 3
_FITS_ANY_WINDOW = 6_000


async def check_fits(session: Session, content: Sequence[Block]) -> None:
    """Refuses a prompt that no compaction could make room for."""
    tokens = size.content_tokens(content)
    fixed = size.prefix_tokens(session.conversation.system, session.registry.get_schemas())
    await _learn_window(session, tokens + fixed)
    if (window := session.models.main.context_window) and tokens + fixed > window:
        raise ProviderError(
            f"The prompt is about {tokens:,} tokens and the tools and instructions {fixed:,}, but "
            f"the context window is {window:,}. Put long text in a file for the agent to read.",
            "context",
        )


async def _learn_window(session: Session, tokens: int) -> None:
    # Looking it up takes a while the first time, and a small request fits any window.
    if tokens > _FITS_ANY_WINDOW:
        await session.models.main.describe()


async def when_filling(session: Session, context: RunContext) -> None:
    await _learn_window(session, session.conversation.tokens)
    if (window := session.context_window) and session.conversation.tokens > window * _START_AT:
        # A request that fills most of the window itself would otherwise be summarised every turn.
        await compact(session, context, window, least_gain=int(window * _SUMMARY * 1.5))


async def after_overflow(session: Session, context: RunContext, attempt: int) -> bool:
    """Whether the request is now smaller. Each attempt, from 0, keeps less."""
    if attempt >= _OVERFLOW_ATTEMPTS:
        return False
    tokens = session.conversation.tokens
    session.overflowed_at = min(tokens, session.overflowed_at or tokens)
    window = min(tokens, session.context_window or tokens) // 3**attempt
    return await compact(session, context, window, use_model=attempt == 0) is not None


async def compact(
    session: Session,
    context: RunContext,
    window: int,
    *,
    least_gain: int = 1,
    use_model: bool = True,
    latest_tokens: int | None = None,
) -> Compaction | None:
    """None if there is too little to take out."""
    messages, before = session.conversation.messages, session.conversation.tokens
    room = min(int(window * _LATEST_TURNS), _MOST_LATEST_TOKENS)
    cut = _cut(messages, room if latest_tokens is None else latest_tokens)
    if cut is None:
        return None
    # A call that waits for its approval will run with the input that the history holds.
    clip = None if unanswered_calls(messages) else _clip(messages[cut:], room)
    kept = slimmed(messages[cut:], clip)
    carried = summary.carried(session, _requests_not_in(kept, session.conversation.request))
    gain = size.history_tokens(messages) - size.history_tokens(kept) - size.text_tokens(carried)
    if gain < least_gain:
        return None
    allowance = min(int(window * _SUMMARY), _MOST_SUMMARY_TOKENS)
    notes = (
        await summary.by_model(context, messages[:cut], window, allowance) if use_model else None
    )
    opening = summary.message(notes or summary.by_rule(messages[:cut], allowance), carried)
    if size.history_tokens([opening, *kept]) >= size.history_tokens(messages):
        return None
    session.reset("compaction", summary=opening, keep=len(messages) - cut, clip=clip)
    event = Compaction(before, session.conversation.tokens)
    await context.emit(event)
    return event


def _cut(messages: Sequence[Message], room: int) -> int | None:
    """Where the kept turns start: at a reply, so that no call is parted from its result."""
    cut, tokens = None, 0
    for index in range(len(messages) - 1, 0, -1):
        tokens += size.content_tokens(messages[index]["content"])
        if cut and tokens > room:
            break
        if messages[index]["role"] == "assistant":
            cut = index
    return cut


def _clip(latest: Sequence[Message], room: int) -> int | None:
    """How short each long text must be, if the last round alone is too much."""
    tokens, clip = size.history_tokens(m for m in latest if m["role"] != "user"), None
    while tokens > 2 * room and clip != _SHORTEST_CLIP:
        clip = max(_SHORTEST_CLIP, clip // 2 if clip else room * size.BYTES_PER_TOKEN)
        tokens = size.history_tokens(m for m in slimmed(latest, clip) if m["role"] != "user")
    return clip


def _requests_not_in(kept: Sequence[Message], request: Sequence[str]) -> list[str]:
    present = {text_of(message["content"][:1]) for message in kept if message["role"] == "user"}
    return [text for text in request if text not in present]
