import asyncio
import contextvars
import threading

from support import eventually

from hintloop import runtime, tool
from hintloop.runtime import shared, start_thread
from hintloop.testing import Call


def test_no_call_waits_for_another_and_every_thread_ends():
    everyone = threading.Barrier(50)

    def meet():
        everyone.wait(10)
        return threading.current_thread()

    threads = {future.result() for future in [start_thread(meet) for _ in range(50)]}
    assert len(threads) == 50
    eventually(lambda: not any(thread.is_alive() for thread in threads))


def test_no_call_is_lost_to_a_thread_that_is_just_ending(monkeypatch):
    monkeypatch.setattr(runtime, "_LINGER_SECONDS", 0.00001)
    assert [start_thread(abs, -n).result(10) for n in range(2_000)] == list(range(2_000))


def test_a_reused_thread_keeps_no_context_variable():
    name = contextvars.ContextVar("name", default=None)
    for _ in range(20):
        assert start_thread(name.set, "left over").result().old_value is contextvars.Token.MISSING


def test_the_loops_own_blocking_calls_leave_no_thread():
    thread = shared.submit(asyncio.to_thread(threading.current_thread)).result()
    eventually(lambda: not thread.is_alive())


def test_no_call_finds_what_an_embedders_code_left_on_a_thread(make_agent, server):
    threads = []

    def note(*_):
        threads.append(threading.current_thread())

    @tool
    def blocking() -> None:
        """Runs on a thread."""
        note()

    @tool
    async def delegating() -> None:
        """Hands its work to a thread."""
        await asyncio.to_thread(note)

    for _ in range(3):
        server.add([Call("blocking", {}), Call("delegating", {})], "Ok.")
        agent = make_agent(tools=[blocking, delegating], hooks={"before_tool": note}, hints=[note])
        assert agent.run("Go").wait().status == "completed"
        agent.system_state.get_system_hint()
    assert len(set(threads)) == len(threads) == 21
