import asyncio
import json
import tracemalloc

from hintloop.web import stream
from hintloop.web.stream import ClientStream, TextChunk

SNAPSHOT = {"type": "MESSAGES_SNAPSHOT"}


async def types(client):
    return [json.loads(line[6:])["type"] for line in (await client.take()).split("\n\n")[:-1]]


def test_a_client_that_stops_reading_holds_little_and_then_gets_a_snapshot():
    async def main():
        client = ClientStream(lambda: [SNAPSHOT])
        await client.take()
        client.add(TextChunk("a", "assistant", "Seen"))
        assert await types(client) == ["TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT"]
        tracemalloc.start()
        for _ in range(20_000):
            client.add(TextChunk("b", "reasoning", "x" * 1_000))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2 * stream.MAX_BACKLOG
        client.end({"type": "RUN_FINISHED"})
        assert await types(client) == ["TEXT_MESSAGE_END", "MESSAGES_SNAPSHOT", "RUN_FINISHED"]

    asyncio.run(main())


def test_a_quiet_run_sends_comments(monkeypatch):
    async def main():
        client = ClientStream(lambda: [SNAPSHOT])
        await client.take()
        assert (await client.take()).startswith(":")

    monkeypatch.setattr(stream, "HEARTBEAT", 0.001)
    asyncio.run(main())
