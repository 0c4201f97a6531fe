"""openai/human-eval: finish one function."""

from collections.abc import Iterator
from pathlib import Path

from hintloop.evals.suites.records import read_records
from hintloop.evals.task import PYTHON, File, Shows, Task
from hintloop.text import well_formed

_PROMPT = """\
Finish the function `{entry_point}` in solution.py, as its docstring describes. Keep its name \
and parameters. The file now holds:

```python
{prompt}
```"""

# As in the original, the tests share the answer's globals, since some call the prompt's helpers.
_RUNNER = """\
import sys, types
from pathlib import Path

sys.modules["solution"] = solution = types.ModuleType("solution")
for name in ("solution.py", "hidden_check.py"):
    exec(compile(Path(name).read_bytes(), name, "exec"), vars(solution))
print("Every check has passed.")
"""


def load(path: Path) -> Iterator[Task]:
    needed = ("task_id", "prompt", "entry_point", "test")
    for _, record in read_records(path, needed, ["canonical_solution"]):
        stub, body = record["prompt"], record.get("canonical_solution")
        check = f"{record['test']}\n\ncheck({record['entry_point']})\n"
        yield Task(
            record["task_id"],
            _PROMPT.format_map(record),
            f"{PYTHON} hidden_runner.py",
            {"solution.py": _file(stub)},
            hidden={"hidden_check.py": _file(check), "hidden_runner.py": _file(_RUNNER)},
            reference={"solution.py": _file(stub + body)} if body else None,
            answer=("solution.py",),
            fault=Shows(r"Every check has passed\."),
            test_seconds=30,
        )


def _file(text: str) -> File:
    return File(well_formed(text).encode())
