import asyncio
import json
import tracemalloc

from hintloop.web import stream
from hintloop.web.stream import Follower, Piece

SNAPSHOT = {"type": "MESSAGES_SNAPSHOT"}


async def types(follower):
    return [json.loads(line[6:])["type"] for line in (await follower.take()).split("\n\n")[:-1]]


def test_a_client_that_stops_reading_holds_little_and_then_gets_a_snapshot():
    async def main():
        follower = Follower(lambda: [SNAPSHOT])
        await follower.take()
        follower.add(Piece("a", "assistant", "Seen"))
        assert await types(follower) == ["TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT"]
        tracemalloc.start()
        for _ in range(20_000):
            follower.add(Piece("b", "reasoning", "x" * 1_000))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2 * stream.MAX_BACKLOG
        follower.end({"type": "RUN_FINISHED"})
        assert await types(follower) == ["TEXT_MESSAGE_END", "MESSAGES_SNAPSHOT", "RUN_FINISHED"]

    asyncio.run(main())


def test_a_quiet_run_sends_comments(monkeypatch):
    async def main():
        follower = Follower(lambda: [SNAPSHOT])
        await follower.take()
        assert (await follower.take()).startswith(":")

    monkeypatch.setattr(stream, "HEARTBEAT", 0.001)
    asyncio.run(main())
