"""The kinds of sub-agent that Task can start."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AgentType:
    name: str
    instructions: str
    tools: tuple[str, ...] | None = None  # None: all of the parent's
    read_only: bool = False
    description: str = ""


_READING = ("Read", "Grep", "Glob", "LS", "CodeSearch", "Bash", "WebFetch", "WebSearch")

BUILT_IN = (
    AgentType("general", "Do the job from start to finish."),
    AgentType(
        "explore",
        "Find what was asked for, and change nothing. Search widely first, then read only what "
        "matters. Say also where you looked and found nothing.",
        _READING,
        read_only=True,
    ),
    AgentType(
        "architect",
        "Design the change, and do not make it. Read the code that it touches, choose one "
        "approach and say why. List the steps file by file, with the risks and how to test it.",
        _READING,
        read_only=True,
    ),
    AgentType(
        "coder",
        "Make the change in the style of the code around it, and run the checks that cover it. "
        "List every file that you changed.",
    ),
    AgentType(
        "tester",
        "Write and run tests of the behaviour described, edge cases included. Leave the code "
        "under test alone, and report each failure with its command and output.",
    ),
)
