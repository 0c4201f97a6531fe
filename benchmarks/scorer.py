"""Checks the scorer of `hintloop eval` on real benchmarks. These are not the agent's scores.

Reference solutions, replayed through the agent's tools, must all pass, and doing nothing must
always fail: on this machine, and on a local Ray cluster that has a worker killed in each run.

    QUIXBUGS     a checkout of jkoppel/QuixBugs
    POLYGLOT     a checkout of Aider-AI/polyglot-benchmark
    HUMANEVAL    the problems of openai/human-eval
    SWEBENCH     SWE-bench Lite's records, with SWEBENCH_REPOS (clones of sympy and flask) and
                 SWEBENCH_PYTHON (with pytest 7.3, mpmath 1.3, werkzeug 2.3.7, click 8.1.3,
                 jinja2, itsdangerous and blinker)

A suite whose variable is not set is skipped. It needs Linux, bubblewrap and the evals extra.
"""

import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LOCAL_RAY = runpy.run_path(str(Path(__file__).parent.parent / "tests/evals/local_ray.py"))
SWEBENCH = [*(f"sympy__sympy-{n}" for n in (24066, 24102, 24152, 24213)), "pallets__flask-4992"]


def suites():
    clones, python = os.environ.get("SWEBENCH_REPOS", "."), os.environ.get("SWEBENCH_PYTHON")
    flags = {
        "quixbugs": [],
        "polyglot": ["--only=python/*"],
        "swebench": [f"--repos={clones}", f"--python={python or sys.executable}"],
        "humaneval": [],
    }
    flags["swebench"] += [f"--only={id}" for id in SWEBENCH]
    for name, more in flags.items():
        if path := os.environ.get(name.upper()):
            yield [name, f"--tasks={path}", *more]
        else:
            print(f"{name}: skipped, since {name.upper()} is not set")


def check(suite, solver, address=None, meanwhile=lambda: None):
    """Each task's status and patch, or None if the check did not hold."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "hintloop", "eval", *suite, f"--out={out}"]
        command += [f"--check-scorer={solver}", *([f"--ray={address}"] if address else [])]
        started = time.monotonic()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            meanwhile()
        lines = list(map(json.loads, Path(out, "results.jsonl").read_text().splitlines()))
        patches = [path.read_bytes() for path in sorted(Path(out).glob("tasks/*/answer.patch"))]
    place = "Ray, one worker killed" if address else "this machine"
    resolved, seconds = sum(line["resolved"] for line in lines), time.monotonic() - started
    print(f"{suite[0]}, {solver}, {place}: {resolved} of {len(lines)} resolved, {seconds:.0f} s")
    statuses = [(line["id"], line["status"]) for line in lines]
    return None if process.returncode else (statuses, patches)


def main():
    if not (chosen := list(suites())):
        return 0
    runs = [(suite, solver) for suite in chosen for solver in ("reference", "nothing")]
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(LOCAL_RAY["VARIABLES"], HINTLOOP_HOME=home)
        here = [check(*run) for run in runs]
        with LOCAL_RAY["cluster"]() as (address, kill_a_worker):
            there = [check(*run, address, kill_a_worker) for run in runs]
    print(f"Ray gave {'the same' if here == there else 'DIFFERENT'} results and patches.")
    return 0 if all(here) and here == there else 1


if __name__ == "__main__":
    if sys.argv[1:] != ["offline"]:
        os.execvp("bwrap", [*LOCAL_RAY["OFFLINE"], sys.executable, __file__, "offline"])
    sys.exit(main())
