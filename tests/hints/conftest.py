import pytest

from hintloop.runtime import Caller, LoopThread, shared


@pytest.fixture
def hint(state):
    """Sends one hint, as the loop would, and gives it."""
    own = LoopThread("test")

    def send(of=state):
        made = shared.submit(of.hints.prepare(of, Caller(own))).result()
        of.hints.commit(made)
        return made

    yield send
    own.stop()


@pytest.fixture
def ran(state):
    """Records a command's result without running it."""

    def record(command, code=0, output="some output", changed=(), of=state):
        paths = [state.resolve(name) for name in changed]
        of.record_call("Bash", {"command": command}, {"output": output, "exit_code": code}, paths)

    return record


@pytest.fixture
def edited(state):
    """Records an edit without making it."""

    def record(name="a.py", old="old", new="new", of=state):
        params = {"file_path": name, "old_string": old, "new_string": new}
        of.record_call("Edit", params, {"diff": f"-{old}\n+{new}"}, [state.resolve(name)])

    return record
