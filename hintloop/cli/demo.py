"""`hintloop demo`: the real loop and tools, with a script in place of a model."""

import os
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from hintloop import CodingAgent
from hintloop.cli.headless import report
from hintloop.cli.output import ExitCode, write
from hintloop.events import Event, SystemHint, TextDelta, ToolExecutionComplete, ToolExecutionStart
from hintloop.presentation import call_subject, result_text
from hintloop.testing import Call, Reply, ScriptedServer

FILES = {
    "stats.py": """\
def median(values):
    ordered = sorted(values)
    middle = len(ordered) // 2
    return ordered[middle]
""",
    "test_stats.py": """\
import unittest

from stats import median


class MedianTest(unittest.TestCase):
    def test_odd(self):
        self.assertEqual(median([3, 1, 2]), 2)

    def test_even(self):
        self.assertEqual(median([4, 1, 3, 2]), 2.5)
""",
}
_TEST = Call("Bash", {"command": "python -B -m unittest"})
FIX = {
    "file_path": "stats.py",
    "old_string": "    return ordered[middle]\n",
    "new_string": "    if len(ordered) % 2:\n        return ordered[middle]\n"
    "    return (ordered[middle - 1] + ordered[middle]) / 2\n",
}
_SCRIPT = (
    Reply("I will run the tests first.", [_TEST]),
    Reply("test_even fails, so I will read the code.", [Call("Read", {"file_path": "stats.py"})]),
    Reply("An even count needs the mean of the two middle values.", [Call("Edit", FIX)]),
    Reply("Now the tests again.", [_TEST]),
    Reply("median() now handles an even number of values, and both tests pass."),
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--show-hints", action="store_true", help="show the hint of each turn")


def main(args: Namespace) -> int:
    write("The model's replies are scripted. The loop, the tools and the test runs are real.\n")
    with tempfile.TemporaryDirectory() as folder, ScriptedServer(*_SCRIPT) as server:
        for name, text in FILES.items():
            Path(folder, name).write_text(text)
        agent = CodingAgent(
            **server.options(),
            working_directory=folder,
            permission_mode="bypass",
            env={"PATH": _with_this_python()},
            load_settings=False,
            save=False,
        )
        with agent, agent.run("Fix the failing test", len(_SCRIPT) + 10) as run:
            codes = []
            for event in run:
                _show(event, args.show_hints)
                if isinstance(event, ToolExecutionComplete) and event.tool == "Bash":
                    codes.append(event.result.get("exit_code"))
            result = run.wait()
    passed = codes[-1:] == [0]
    write(f"\n\nChanged: {', '.join(result.files_changed)}. Tests {'pass' if passed else 'fail'}.")
    return ExitCode.DONE if passed else ExitCode.ERROR


def _with_this_python() -> str:
    return os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])


def _show(event: Event, hints: bool) -> None:
    match event:
        case TextDelta(delta=text):
            print(text, end="", flush=True)
        case SystemHint(text=text) if hints:
            write(text)
        case ToolExecutionStart(tool=tool, input=params):
            write(f"\n  {tool}: {call_subject(tool, params)}")
        case ToolExecutionComplete(result=result):
            shown = result.get("diff") or result_text(result)
            write("".join(f"    {line}\n" for line in shown.splitlines()))
        case _:
            report(event)
