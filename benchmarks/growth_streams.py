"""Reading a reply of 10,000 chunks and of ten times that, for each kind of chunk."""

import time

from hintloop.providers.wires.anthropic_reader import AnthropicReader
from hintloop.providers.wires.chat_reader import ChatReader
from hintloop.providers.wires.responses_reader import ResponsesReader

PIECE = "a[i] = {}"


def anthropic_text(count):
    yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text"}}
    delta = {"type": "text_delta", "text": PIECE}
    yield from [{"type": "content_block_delta", "index": 0, "delta": delta}] * count
    yield {"type": "message_stop"}


def chat(deltas):
    yield from ({"choices": [{"delta": delta}]} for delta in deltas)
    yield {"choices": [{"finish_reason": "stop"}]}


def chat_call(count):
    """From a server that repeats the id and the name in every chunk."""
    pieces = ['{"content": "', *[PIECE] * count, '"}']
    calls = ({"id": "a", "function": {"name": "Write", "arguments": p}} for p in pieces)
    return chat({"tool_calls": [call]} for call in calls)


def chat_reasoning(count):
    details = ({"type": "reasoning.text", "text": PIECE} for _ in range(count))
    return chat({"reasoning": PIECE, "reasoning_details": [detail]} for detail in details)


def responses_text(count):
    yield from [{"type": "response.output_text.delta", "delta": PIECE}] * count
    yield {"type": "response.completed", "response": {}}


def seconds(reader, chunks):
    start = time.process_time()
    for chunk in chunks:
        list(reader.feed(chunk))
    reader.reply()
    return time.process_time() - start


def main():
    for new_reader, chunks in (
        (AnthropicReader, anthropic_text),
        (ChatReader, chat_call),
        (ChatReader, chat_reasoning),
        (lambda: ResponsesReader(32_000), responses_text),
    ):
        usual, large = (seconds(new_reader(), chunks(count)) for count in (10_000, 100_000))
        print(f"{chunks.__name__}: {usual:.2f} s, then {large:.2f} s ({large / usual:.0f} times)")


if __name__ == "__main__":
    main()
