"""A typed function becomes a tool: `python custom_tool.py "Which pytest do I have?"`."""

import sys
from importlib.metadata import PackageNotFoundError, version

from hintloop import CodingAgent, ToolError, tool


@tool(read_only=True)
def installed_version(package: str) -> str:
    """Gives the installed version of a Python package.

    Args:
        package: Its name on PyPI.
    """
    try:
        return version(package)
    except PackageNotFoundError:
        raise ToolError(f"{package} is not installed. Check the spelling.") from None


with CodingAgent(tools=[installed_version]) as agent:
    print(agent.run(sys.argv[1]).wait().text)
