"""What undo does not cover must be reported, and never destroyed."""

import os
import shutil
import subprocess
import time

import pytest

IGNORED = {".gitignore": ".env\nbuild/\n", ".env": "secret", "build/deep/data": "data"}


def test_ignored_files_are_reported_and_caches_are_not(actor, put, picture):
    put(IGNORED)
    actor.shell(
        "echo x > .env; mkdir -p pkg/__pycache__ node_modules; touch pkg/a pkg/__pycache__/a"
    )
    assert actor.files == ["pkg/a"]
    report = actor.undo()
    assert (report.restored, report.not_covered) == (["pkg", "pkg/a"], [".env", "node_modules"])
    assert picture()[".env"][2] == b"x\n"


def test_an_ignored_file_is_followed_once_an_edit_tool_has_touched_it(actor, put, picture):
    put(IGNORED)
    before = picture()
    actor.shell("true")
    for name in (".env", "build/deep/data", "build/new/file"):
        actor.write(name, "edited")
        actor.shell(f"echo more >> {name}")
    assert actor.undo().conflicts == []
    assert picture() == before


def test_files_that_are_no_longer_ignored_are_not_taken_for_new(actor, put, picture):
    put(IGNORED)
    before = picture()
    actor.shell("rm .gitignore")
    assert actor.files == actor.undo().restored == [".gitignore"]
    assert picture() == before


def test_files_that_become_ignored_are_still_restored(actor, put, picture):
    put({"a": "a", "dir/changed": "b", "dir/deleted": "c", "dir/sub/same": "d"})
    before = picture()
    actor.shell("printf 'a\\ndir\\n' > .gitignore; echo x | tee a dir/changed; rm dir/deleted")
    assert actor.undo().restored == [".gitignore", "a", "dir/changed", "dir/deleted"]
    assert picture() == before


@pytest.mark.parametrize(
    ("command", "kept"),
    [
        ("mv .env visible", "visible"),
        ("mv .env tracked", "tracked"),
        ("mv build out", "out/deep/data"),
        ("mv build/deep/data .", "data"),
        ("mv ../download .", "download"),
    ],
)
def test_the_only_copy_of_a_file_that_was_moved_in_stays(actor, project, put, command, kept):
    put(IGNORED | {"tracked": "tracked", "../download": "download"})
    time.sleep(0.02)  # a tick of the file system's clock
    actor.shell(command)
    content = (project / kept).read_text()
    assert actor.undo().conflicts == [kept]
    assert (project / kept).read_text() == content


def test_large_and_special_files_are_left_and_reported(make_actor, put, picture):
    actor = make_actor(file_bytes=100)
    put({"grows": "a", "shrinks": "a" * 200, "moves": "a" * 200, "still": "a" * 200})
    actor.shell("cat still >> grows; echo > shrinks; mv moves moved; mkfifo pipe")
    after = picture()
    assert actor.files == ["grows", "moved", "moves", "shrinks"]
    assert actor.undo().not_covered == ["grows", "moved", "moves", "pipe", "shrinks"]
    assert picture() == after
    assert len(actor.state.notices) == 1


def test_an_edit_outside_the_project_is_listed_and_left(actor, tmp_path):
    actor.write("../outside", "x")
    assert actor.files == actor.undo().not_covered == ["../outside"]
    assert (tmp_path / "outside").exists()


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_repository_data_is_never_touched(actor, project, put, picture):
    commit = "git add a; git -c user.name=a -c user.email=a@example.com commit -qm a"
    put({"a": "old", "nested/a": "old"})
    for folder in (project, project / "nested"):
        subprocess.run(f"git init -q; {commit}", shell=True, cwd=folder, check=True)
    actor.shell(f"echo new | tee a nested/a; {commit}")
    actor.write(".git/description", "edited")
    after, report = picture(), actor.undo()
    assert (report.restored, report.not_covered) == (
        ["a", "nested/a"],
        [".git", ".git/description"],
    )
    assert {path for path, entry in picture().items() if entry != after[path]} == {"a", "nested/a"}


def test_a_store_inside_the_project_is_left_out(make_actor, project, monkeypatch):
    (project / "store").mkdir()
    monkeypatch.setenv("HINTLOOP_HOME", str(project / "store"))
    actor = make_actor()
    actor.shell("touch a store/log")
    assert actor.undo().restored == ["a"]


@pytest.mark.parametrize("limit", [{"tree_entries": 5}, {"tree_bytes": 5}, {"scan_seconds": -1}])
def test_in_a_huge_folder_only_edits_are_covered(make_actor, put, limit):
    put({str(number): "x" for number in range(10)})
    actor = make_actor(**limit)
    actor.shell("touch by-command")
    actor.shell("touch another")
    actor.write("0", "edited")
    report = actor.undo()
    assert (report.restored, report.not_covered) == (["0"], ["."])
    (notice,) = actor.state.notices
    assert notice.startswith("Undo covers edits but not commands in this project: ")


def test_a_command_that_outgrows_the_limit_still_has_its_damage_undone(make_actor, project, put):
    put({"a": "a", "dir/b": "b"})
    actor = make_actor(tree_entries=5)
    actor.shell("rm -r dir; echo x > a; touch 1 2 3 4 5 6")
    report = actor.undo()
    assert (report.restored, report.not_covered) == (["a", "dir", "dir/b"], ["."])
    assert len(os.listdir(project)) == 8
