import os
import random

import pytest

from hintloop import SystemState

# Read now, before a test's environment is cleared. It lets the suite run on another bash.
CHOSEN = {name: os.environ[name] for name in ["HINTLOOP_SHELL"] if name in os.environ}


@pytest.fixture
def state(project):
    state = SystemState(project, env={"HOME": str(project.parent), "BASE": "base", **CHOSEN})
    yield state
    state.close()


@pytest.fixture
def bash(call):
    return lambda command, **params: call("Bash", command=command, **params)


@pytest.fixture
def out(bash):
    """The output of a command that must succeed."""

    def run(command):
        result = bash(command)
        assert result.data.get("exit_code") == 0, result
        return result.data["output"]

    return run


@pytest.fixture
def nap():
    """An argument for `sleep` that no other process has."""
    return f"300.{random.SystemRandom().randrange(10**9)}"
