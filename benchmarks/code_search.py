"""How often CodeSearch puts the file to fix in its top five, given the text of an issue.

    python benchmarks/code_search.py [--tasks FILE] [--repos DIR] [--work DIR]

The tasks are every SWE-bench Lite task of four small repositories. FILE has the data set's records
as JSON Lines, and DIR has a clone of each repository under its own name. With no arguments, they
are SWEBENCH and SWEBENCH_REPOS. Keep --work to reuse the embeddings in another run.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from hintloop import SystemState
from hintloop.tools.optional import CodeSearch

REPOSITORIES = ("psf/requests", "pallets/flask", "mwaskom/seaborn", "pytest-dev/pytest")
RANKINGS = ("keywords", "meaning", "mixed")


def git(*words):
    subprocess.run(["git", *map(str, words)], check=True, capture_output=True)


def search(state, query, ranking):
    """The files of the results, in order. The index is completed first, however long it takes."""
    tool = CodeSearch.using(ranking=ranking, seconds=math.inf)(state)
    result = tool.execute({"query": query, "limit": 20})
    if not result.success or result.data["notes"]:
        sys.exit(result.error or result.data["notes"][0])
    return list(dict.fromkeys(Path(match["path"]).as_posix() for match in result.data["matches"]))


def places(task, repos, work):
    """For each ranking, the place of the file that the reference patch changes."""
    name = task["repo"].partition("/")[2]
    if not (project := work / name).exists():
        git("clone", "--shared", "--no-checkout", repos / name, project)
    git("-C", project, "checkout", "--force", task["base_commit"])
    (wanted,) = re.findall(r"^--- a/(.*)", task["patch"], re.MULTILINE)
    with closing(SystemState(project)) as state:
        found = {name: search(state, task["problem_statement"], name) for name in RANKINGS}
    return {
        k: files.index(wanted) + 1 if wanted in files else math.inf for k, files in found.items()
    }


def wilson(hits, count, z=1.96):
    middle, spread = hits + z * z / 2, z * math.sqrt(hits * (count - hits) / count + z * z / 4)
    return f"{(middle - spread) / (count + z * z):.0%} to {(middle + spread) / (count + z * z):.0%}"


def report(rows):
    print(f"\n{len(rows)} tasks")
    for name in RANKINGS:
        first, five = (sum(row[name] <= top for row in rows) for top in (1, 5))
        print(f"{name:<9} top five {five} (95%: {wilson(five, len(rows))}), first {first}")
    won = sum(row["mixed"] <= 5 < row["keywords"] for row in rows)
    lost = sum(row["keywords"] <= 5 < row["mixed"] for row in rows)
    tail = sum(math.comb(won + lost, k) for k in range(min(won, lost) + 1)) / 2 ** (won + lost)
    print(f"mixed against keywords: {won} won, {lost} lost, sign test p = {min(2 * tail, 1):.2f}")


def costs(project):
    """Of the mixed ranking on one checkout, with the model downloaded and no index."""
    with tempfile.TemporaryDirectory() as folder:
        git("clone", "--shared", project, folder)
        before = set(indexes())
        with closing(SystemState(folder)) as state:
            for label in ("first search", "next search"):
                start, used = time.monotonic(), sum(os.times()[:4])
                search(state, "follow a redirect to another host", "mixed")
                wall, cpu = time.monotonic() - start, sum(os.times()[:4]) - used
                print(f"{project.name}, {label}: {wall:.1f} s ({cpu:.1f} s of CPU)")
        (index,) = set(indexes()) - before
        lines = sum(file.read_bytes().count(b"\n") for file in Path(folder).rglob("*.py"))
        print(f"{lines:,} lines of Python, and an index of {index.stat().st_size / 1e6:.1f} MB")
        index.unlink()


def indexes():
    return Path(os.environ["HINTLOOP_HOME"], "code-search").glob("*.sqlite")


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--tasks", type=Path, default=os.environ.get("SWEBENCH"))
    parser.add_argument("--repos", type=Path, default=os.environ.get("SWEBENCH_REPOS"))
    parser.add_argument("--work", type=Path)
    args = parser.parse_args()
    if not (args.tasks and args.repos):
        sys.exit(__doc__)
    tasks = [json.loads(line) for line in args.tasks.read_bytes().splitlines()]
    tasks = [task for task in tasks if task["repo"] in REPOSITORIES]
    # By date, so that each checkout changes little of the index.
    tasks.sort(key=lambda task: (REPOSITORIES.index(task["repo"]), task["created_at"]))
    if len(tasks) < 20:
        sys.exit(f"{args.tasks} has only {len(tasks)} tasks of {', '.join(REPOSITORIES)}.")
    with tempfile.TemporaryDirectory() as temporary:
        work = (args.work or Path(temporary)).resolve()
        os.environ["HINTLOOP_HOME"] = str(work / "home")
        print(f"{'place of the file':<26}", *(f"{name:>8}" for name in RANKINGS))
        rows = []
        for task in tasks:
            rows.append(places(task, args.repos.resolve(), work))
            shown = (f"{'-' if place == math.inf else place:>8}" for place in rows[-1].values())
            print(f"{task['instance_id']:<26}", *shown, flush=True)
        report(rows)
        costs(work / "flask")


if __name__ == "__main__":
    main()
