"""The CPU time that the provider layer adds to a request, as a conversation grows."""

import statistics
import time

from hintloop.config.choice import Choice
from hintloop.config.services import find_service
from hintloop.events import Usage
from hintloop.messages import text_message, tool_message
from hintloop.providers import Request, call_block, prices
from hintloop.providers.options import Options
from hintloop.providers.wires import open_wire
from hintloop.tool_registry import ToolRegistry

URL = "http://127.0.0.1:1"  # nothing is sent
TOOLS = ToolRegistry(user_tools=False).get_schemas()


def milliseconds(function, *args):
    start = time.process_time()
    function(*args)
    return (time.process_time() - start) * 1000


def body_times(wire_name):
    wire = open_wire(Choice(find_service(f"compatible-{wire_name}"), "model", URL, ""), Options())
    messages = [text_message("user", "Fix the test"), text_message("hint", "cwd: /project")]
    for turn in range(200):
        call = call_block(f"call_{turn}", "Read", '{"file_path": "a.py"}')
        messages.append({"role": "assistant", "content": [call]})
        messages += [tool_message(call["id"], "a line of code\n" * 140), messages[1]]
        yield milliseconds(wire.body, Request("Be brief.", TOOLS, messages, "one"))


def main():
    for name in ("anthropic", "chat", "responses"):
        times = list(body_times(name))
        early, late = statistics.median(times[:10]), statistics.median(times[-10:])
        print(f"{name} body: {early:.2f} ms at turns 1-10, {late:.2f} ms at turns 191-200")
    import openai  # noqa: F401  (an SDK is loaded by then, and with it pydantic)

    choice = Choice(find_service("anthropic"), "claude-sonnet-5-5", URL, "")
    print(f"loading the prices: {milliseconds(prices.look_up, choice):.0f} ms")
    cost, usage = prices.look_up(choice).cost, Usage(9000, 8000, 500, 200)
    each = statistics.median(milliseconds(cost, usage) for _ in range(200))
    print(f"pricing one reply: {each:.2f} ms")


if __name__ == "__main__":
    main()
