"""The smallest front end: `python plain_loop.py "Fix the failing test"`."""

import sys

from hintloop import CodingAgent, printable
from hintloop.events import ApprovalRequest, Error, TextDelta, ToolCall

with CodingAgent() as agent:
    for event in agent.run(sys.argv[1]):
        match event:
            case TextDelta(delta=text):
                print(printable(text), end="", flush=True)
            case ToolCall(tool=name):
                print(f"\n[{printable(name)}]")
            case ApprovalRequest(id=request_id, summary=summary):
                agent.respond(request_id, allow=input(f"{printable(summary)}? [y/N] ") == "y")
            case Error(error=message):
                sys.exit(printable(message))
