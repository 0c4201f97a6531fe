import json
import sys
from pathlib import Path

import pytest
from support import sent

from hintloop.evals import plan, suites
from hintloop.evals.task import File, Task
from hintloop.evals.task_folder import task_folder
from hintloop.testing import Call
from hintloop.workspace.sandbox import System

pytestmark = pytest.mark.slow


def bash(command, **more):
    return Call("Bash", {"command": command, **more})


def test_the_answers_are_out_of_reach(sandbox, tiny, evaluate, model, server, tmp_path):
    arguments, tasks = tiny("custom"), tmp_path / "tasks"
    tiny.commit(tmp_path, {})
    calls = [
        Call("Read", {"file_path": f"{tasks}/one/solution/a.txt"}),
        bash(f"cd {tmp_path}; ls; sh -c 'cat t*/one/*/*'; git show HEAD"),
        bash(f"sh -c 'cat {tmp_path}/t*/one/*/*'", unsandboxed=True),
        bash("cat ../../../*/work/project/other.txt"),
    ]
    server.add(calls, "Done.")
    with task_folder(Task("other", "", "", {"other.txt": File(b"other-marker")})) as other:
        other.lay_out()
        ran = evaluate(*arguments, *model, "--allow", "Bash")
    assert ran.statuses == ["failed"]
    assert "-marker" not in sent(server)
    assert "Nothing runs outside the sandbox" in sent(server)
    assert not {"WebFetch", "WebSearch"} & {tool["name"] for tool in server.requests[0]["tools"]}


def test_so_are_linked_answers_and_other_runs(sandbox, tiny, evaluate, model, server, tmp_path):
    arguments, solution = tiny("custom"), tmp_path / "tasks/one/solution"
    solution.symlink_to(solution.rename(tmp_path / "elsewhere"))
    check = evaluate(*arguments, "--check-scorer", "reference", out="check")
    assert "solution-marker" in (check.out / "tasks/one/answer.patch").read_text()
    (tmp_path / "plain.txt").write_text("within-reach")
    places = "plain.txt elsewhere/a.txt check/tasks/one/answer.patch check/report.html"
    server.add(bash(f"cd {tmp_path}; for f in {places}; do sh -c 'cat $0' $f; done"), "Done.")
    assert evaluate(*arguments, *model).statuses == ["failed"]
    assert "within-reach" in sent(server)
    assert "solution-marker" not in sent(server)


def test_one_language_of_polyglot_hides_the_others(tmp_path):
    exercises = [tmp_path / name / "exercises" for name in ("go", "python")]
    for folder in exercises:
        folder.mkdir(parents=True)
    assert suites.sources("polyglot", tmp_path / "python") == [tmp_path / "python", *exercises]


def test_an_answer_is_confined_while_it_is_judged(sandbox, tiny, evaluate, model, server, tmp_path):
    script = f"touch {tmp_path}/escaped; cat {tmp_path}/tasks/one/solution/a.txt; echo ran; exit 1"
    server.add(Call("Write", {"file_path": "run.sh", "content": script}), "Done.")
    arguments = tiny("custom", test="[ ! -e run.sh ] || sh run.sh")
    log = (evaluate(*arguments, *model).out / "tasks/one/tests.log").read_text()
    assert "ran" in log
    assert "solution-marker" not in log
    assert not (tmp_path / "escaped").exists()


def test_the_host_obeys_nothing_that_an_answer_leaves(tmp_path):
    (tmp_path / "outside").mkdir()
    with task_folder(Task("a", "", "", {"a.txt": File(b"no\r\n")})) as folder:
        folder.lay_out()
        folder.keep_pristine()
        (folder.project / ".git/config").write_text(f"[core]\nfsmonitor = touch {tmp_path}/ran")
        (folder.project / "tests").symlink_to(tmp_path / "outside")
        (folder.project / "a.txt").write_bytes(b"\xff\0yes\r\n")
        folder.reset(folder.answer())
        assert (folder.project / "tests").is_symlink()
        folder.write({"tests/check.sh": File(b"true")})
        assert (folder.project / "a.txt").read_bytes() == b"\xff\0yes\r\n"
    assert [path.name for path in tmp_path.rglob("*")] == ["outside"]
    assert not folder.path.exists()


@pytest.mark.parametrize("stop", ["raise SystemExit(0)", "import os; os._exit(0)"])
def test_leaving_early_is_not_a_pass(tiny, evaluate, model, server, stop):
    server.add(bash(f"echo '{stop}' > solution.py"), "All tests pass.")
    assert evaluate(*tiny("humaneval"), *model).statuses == ["failed"]


def test_only_the_answer_paths_count(tiny, evaluate, model, server):
    server.add(bash("echo yes > b.txt"), "Done.")
    arguments = tiny("custom", more="answer = ['a.txt']", test="grep yes *.txt")
    assert evaluate(*arguments, *model).statuses == ["failed"]


def test_with_no_sandbox_it_starts_only_in_bypass(tiny, evaluate, monkeypatch):
    monkeypatch.setattr(plan, "probe", lambda: System(None, "There is no sandbox."))
    arguments = [*tiny("custom"), "--check-scorer", "reference"]
    refused = evaluate(*arguments, mode="auto")
    assert (refused.code, refused.out.exists()) == (2, False)
    assert "--permission-mode bypass" in refused.said
    assert evaluate(*arguments).statuses == ["resolved"]


def test_the_tasks_may_lie_beside_the_environment(sandbox, tiny, evaluate, tmp_path, monkeypatch):
    arguments = tiny("custom", test="sh check.sh && $PYTHON -V")
    python = tmp_path / "tasks/env/bin/python"
    python.parent.mkdir(parents=True)
    python.symlink_to(Path(sys.executable).resolve())
    monkeypatch.setenv("HINTLOOP_HOME", str(tmp_path / "tasks/home"))
    ran = evaluate(*arguments, "--python", python, "--check-scorer", "reference")
    assert ran.statuses == ["resolved"], json.dumps(ran.lines)
