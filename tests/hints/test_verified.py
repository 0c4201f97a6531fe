import sys

import pytest
from support import eventually

from hintloop.testing import Call

TEST = """\
import unittest, a
class Test(unittest.TestCase):
    def test_value(self):
        self.assertEqual(a.value, 22)
"""
CHECK = f"{sys.executable} -Bm unittest"


def write(value):
    return Call("Write", {"file_path": "a.py", "content": f"value = {value}\n"})


def bash(command):
    return Call("Bash", {"command": command})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("calls", "verified"),
    [
        ([write(22), bash(CHECK)], True),
        ([write(1), bash(CHECK)], False),
        ([write(1), bash(f"{CHECK} || true")], None),
        ([write(22), bash(CHECK), write(1)], None),
        ([write(22), bash(CHECK), bash("echo value = 1 > a.py")], None),
    ],
)
def test_a_run_says_whether_it_is_verified(agent, server, project, calls, verified):
    (project / "test_a.py").write_text(TEST)
    server.add(*calls, "Done.")
    assert agent.run("Go").wait().verified is verified


def test_the_last_check_decides(state, ran, edited):
    edited()
    for command, code, verified in [
        ("echo ok", 0, None),
        ("pytest", 127, None),
        ("pytest", 1, False),
        ("pytest | tail", 0, False),
        ("pytest", 0, True),
        ("grep missing a.py", 1, True),
        ("mypy", 1, False),
    ]:
        ran(command, code)
        assert state.hints.verified is verified, command


@pytest.mark.parametrize(
    ("command", "verified"),
    [
        ("sed -i s/a/b/ a.py && pytest", True),
        ("cargo test && echo done", True),
        ("pytest && sed -i s/a/b/ a.py", None),
        ("pytest && echo x >> a.py", None),
    ],
)
def test_a_command_that_both_changes_and_checks(state, ran, command, verified):
    ran(command, changed=["a.py"])
    assert state.hints.verified is verified


@pytest.mark.parametrize(
    ("command", "result", "verified"),
    [
        ("pytest", {"error": "Denied."}, None),
        ("pytest", {"error": "Timed out.", "output": "", "timed_out": True}, False),
        ("pytest", {"error": "Cancelled.", "output": ""}, None),
        ("python -m unittest", {"output": "\nRan 0 tests in 0.000s\n\nOK\n", "exit_code": 0}, None),
        ("python -m mypy", {"output": "/bin/python: No module named mypy", "exit_code": 1}, None),
        ("pytest", {"output": "ModuleNotFoundError: No module named 'a'", "exit_code": 2}, False),
        ("npm test", {"output": 'npm error Missing script: "test"', "exit_code": 1}, None),
        ("python test_a.py", {"output": "", "exit_code": 0}, None),
        ("python test_a.py", {"output": "3 passed", "exit_code": 0}, True),
    ],
)
def test_a_check_that_may_have_checked_nothing(state, command, result, verified):
    state.record_call("Bash", {"command": command}, result)
    assert state.hints.verified is verified


def test_only_the_project_counts(state, ran, edited, tmp_path):
    ran("pytest")
    edited(str(tmp_path / "scratch.py")), edited("/@hintloop/memory.md")
    state.shell.directory = str(tmp_path)
    ran("pytest", 1)
    assert state.hints.verified is True


def test_configured_commands(state, ran):
    state.hints.commands = ["./ci"]
    ran("./ci", 2)
    assert state.hints.verified is False
    state.hints.note_check("./ci", True)
    assert state.hints.verified is True


@pytest.mark.parametrize(("edit_meanwhile", "verified"), [(False, True), (True, None)])
def test_a_check_in_the_background(state, call, edited, edit_meanwhile, verified):
    state.hints.commands = ["sleep 0.01"]
    job = call("Bash", command="sleep 0.01", run_in_background=True).data["background_job_id"]
    assert state.hints.verified is None
    if edit_meanwhile:
        edited()
    eventually(lambda: call("BashOutput", bash_id=job).data["status"] == "exited")
    assert state.hints.verified is verified


def test_a_sub_agent_counts_for_its_parent(state, hint, call, ran, edited, project):
    (project / "a.py").write_text("one")
    call("Read", file_path="a.py")
    ran("pytest")
    child = state.child()
    (project / "a.py").write_text("two")
    edited(of=child)
    assert state.hints.verified is None
    ran("pytest", of=child)
    state.record_call("Task", {}, {"result": "Done."}, [str(project / "a.py")])
    assert "changed since you read: a.py" in hint().text
    assert state.hints.verified is True


def test_a_change_from_outside_undoes_a_check_once(state, hint, call, ran, project):
    (project / "a.py").write_text("one")
    call("Read", file_path="a.py")
    ran("pytest")
    (project / "a.py").write_text("two")
    assert "unchecked changes: a.py" in hint().text
    ran("pytest")
    state.hints.forget()
    assert "check passed: pytest" in hint().text


def test_the_hint_says_when_changes_are_unchecked(state, hint, ran, edited):
    edited("a.py"), edited("b.py")
    assert "unchecked changes: b.py, a.py\n" in hint().text
    assert "unchecked changes" not in hint().text
    edited("a.py", new="newer")
    ran("pytest | tail")
    text = hint().text
    assert "unchecked changes: a.py, b.py\n" in text and "its own exit status" in text
    state.budget.iteration = state.budget.max_iterations = 9
    assert "unchecked changes" in hint().text
    ran("pytest", 1)
    assert "check FAILED: pytest" in hint().text
