"""A line for each finished task, and on a terminal a bar below them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from hintloop.evals.result import Result
from hintloop.evals.run_folder import RunFolder
from hintloop.evals.summary import LABELS, dollars
from hintloop.text import one_line, printable

_COLOURS = {"resolved": "green", "failed": "red"}


@contextmanager
def showing(run: RunFolder, done: int, total: int) -> Iterator[Callable[[Result], None]]:
    console = Console(stderr=True, soft_wrap=True)
    columns = (
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
    )
    progress = Progress(*columns, console=console, transient=True)
    bar, numbers = progress.add_task("", total=total, completed=done), count(done + 1)

    def show(result: Result) -> None:
        facts = f"{result.seconds:.1f} s, cost {dollars(result.cost)}"
        note = facts if result.judged else one_line(result.detail, 300)
        console.print(
            Text.assemble(
                f"[{next(numbers):>{len(str(total))}}/{total}] ",
                (f"{LABELS[result.status]:<13}", _COLOURS.get(result.status, "yellow")),
                printable(result.id),
                (f"  {printable(note)}", "dim"),
            )
        )
        progress.update(bar, advance=1, description=f"{dollars(run.spent)} spent")

    if console.is_terminal:
        with progress:
            yield show
    else:
        yield show
