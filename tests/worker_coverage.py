"""Measures the coverage of workers and searchers, which `python -I -S` hides from coverage.py."""

import os
import subprocess
import sys
from contextlib import suppress

import coverage

ISOLATED = [sys.executable, "-I", "-S", "-c"]
HERE = os.path.dirname(__file__)
PACKAGE = os.path.join(os.path.dirname(HERE), "hintloop")
LIBRARIES = os.path.dirname(os.path.dirname(coverage.__file__))


def measure_children(data_file):
    """Makes each isolated Python that this process starts call `start` before its own code."""
    folder = os.path.dirname(data_file)
    os.makedirs(folder, exist_ok=True)
    prelude = (
        f"import sys; sys.path += {[HERE, LIBRARIES]!r}; import worker_coverage;"
        f"worker_coverage.start({data_file!r}); del sys.path[-2:]\n"
    )
    launch = subprocess.Popen.__init__

    def launch_measured(process, args, *rest, **options):
        words = list(args) if isinstance(args, list | tuple) else []
        for code in range(len(ISOLATED), len(words)):
            if words[code - len(ISOLATED) : code] == ISOLATED:
                words[code] = prelude + words[code]
                if "--chdir" in words[:code]:  # bubblewrap, which lets nothing out unless told to
                    after_mounts = words.index("--chdir")
                    words[after_mounts:after_mounts] = ["--bind", folder, folder]
                args, process.measured = words, True
                break
        launch(process, args, *rest, **options)

    subprocess.Popen.__init__ = launch_measured


def start(data_file):
    os.environ.pop("COVERAGE_PROCESS_CONFIG", None)  # the model's commands are not ours to measure
    measurement = coverage.Coverage(
        data_file, data_suffix=True, auto_data=True, branch=True, config_file=False
    )
    measurement.set_option("run:include", [f"{PACKAGE}/*"])
    measurement.set_option("run:patch", ["_exit"])
    measurement.set_option("run:sigterm", True)
    measurement.set_option("run:disable_warnings", ["no-data-collected"])
    measurement.start()
    measure_children(data_file)
    _let_children_save()


def _let_children_save():
    """A worker ends its searchers with SIGKILL, which would lose their data."""
    kill = subprocess.Popen.kill

    def save_and_kill(process):
        if getattr(process, "measured", False):
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
        kill(process)

    subprocess.Popen.kill = save_and_kill
