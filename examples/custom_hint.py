"""A function of the state adds to the hint: `python custom_hint.py "Add a --quiet flag"`."""

import sys

from hintloop import CodingAgent, SystemState


def changelog(state: SystemState) -> str | None:
    if state.files_changed and not any(p.endswith("CHANGELOG.md") for p in state.files_changed):
        return "CHANGELOG.md does not mention your change yet."
    return None


with CodingAgent(hints=[changelog]) as agent:
    print(agent.run(sys.argv[1]).wait().text)
