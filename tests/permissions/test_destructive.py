"""In the sandbox, a command asks if it would destroy a file of the user's that undo leaves out."""

import subprocess
import time

import pytest
from support import eventually

IGNORED = ".env\n*.db\ndata/\nbuild/\nnode_modules\n*.log\n__pycache__\n/app\n"
FILES = [
    *(".env", ".env.example", "app.db", "data/raw/a.csv", "data/tmp/b", "build/a.js", "run.log"),
    *("node_modules/a/.env", "src/a.py", "src/__pycache__/a.pyc", "web/.env", "lib/.git/HEAD"),
]
ASKS = {
    "rm .env": ".env",
    "cp .env.example .env": ".env",
    "mv .env.example .env": ".env",
    "cp .env web": "web/.env",
    "cat > .env <<'EOF'\nA=1\nEOF": ".env",
    "echo A=1 | tee link": ".env",
    "rm -f *.db && make": "app.db",
    "rm -rf *": "has no copy",
    "cd data && rm -r raw/": "data/raw/a.csv",
    "sudo rm -rf web": "web/.env",
    "rm -rf lib": "lib/.git",
    "rm big.csv": "big.csv",
    "git clean -ffd": "nested repositories",
    'rm -rf "$OUT_DIR"/*': "$OUT_DIR is not set",
}
RUNS = [
    *("rm -rf build node_modules src data/tmp run.log app link missing", "echo A=1 >> .env"),
    *("cp -n .env.example .env", "cp .env .env.old", "cp src/a.py data", "mv .env old.env"),
    *("make > run.log", 'OUT_DIR=build; rm -rf "$OUT_DIR"/*', "rm -rf ${OUT_DIR:?}/*"),
]


@pytest.fixture
def confined(judge, project):
    for name in FILES:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text("text")
    (project / ".gitignore").write_text(IGNORED)
    (project / "app").write_bytes(b"\x7fELF")
    (project / "link").symlink_to(".env")
    with (project / "big.csv").open("wb") as file:
        file.truncate(11 << 20)
    last = (project / "big.csv").stat().st_mtime
    eventually(lambda: time.time() > last)
    return judge("auto", True)


def test_what_would_be_lost_is_named(confined):
    for command, named in ASKS.items():
        verdict = confined.command(command)
        assert verdict.decision == "ask" and named in verdict.reason, command


def test_what_can_be_restored_or_remade_needs_no_question(confined):
    assert [command for command in RUNS if confined.command(command).decision != "allow"] == []


def test_the_agent_may_remove_its_own_files(confined, project):
    def is_newer():
        (project / "test.db").unlink(missing_ok=True)
        (project / "test.db").write_text("text")
        return (project / "test.db").stat().st_mtime_ns > confined.state.policy.started + 10**7

    eventually(is_newer)  # files are stamped by a clock that lags
    assert confined.command("rm test.db").decision == "allow"


def test_a_copy_onto_a_path_denied_to_edit_is_refused(judge):
    command = judge("auto", True, deny=["Edit(.env)"]).command
    assert command("cp .env.example .env").decision == "deny"
    assert command("cp .env backup").decision == "allow"


@pytest.mark.parametrize(
    ("command", "leaves"),
    [
        ("git worktree prune", True),
        ("git checkout other", True),
        ("git reset --hard", True),
        ("git checkout -b new", False),
        ("git checkout file", False),
        ("git worktree add a && git worktree remove a", False),
    ],
)
def test_git_leaves_the_sandbox_where_it_would_be_left_half_done(judge, project, command, leaves):
    subprocess.run(["git", "init", "-q", project.parent], check=True)
    (project / "file").touch()
    verdict = judge("auto", True).command(command)
    assert (verdict.decision, verdict.unconfined) == ("ask" if leaves else "allow", leaves)
