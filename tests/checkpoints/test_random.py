"""Random edits, commands and changes by the user, judged from pictures of the tree alone."""

import os
import random
import shutil
import time
from contextlib import suppress

import pytest

NAMES = ("a", "b", "c", "é d")


def any_path(rng, project):
    """A path that leads through no link."""
    while True:
        path = project.joinpath(*rng.choices(NAMES, k=rng.choice((1, 1, 2, 2, 3))))
        if os.path.realpath(path.parent) == str(path.parent):
            return path


def remove(path):
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
    else:
        shutil.rmtree(path)


def mutate(rng, project):
    path = any_path(rng, project)
    kind = rng.choice(("write", "write", "write", "remove", "link", "folder", "mode", "move"))
    with suppress(OSError):  # as when a file stands where a folder would have to
        if kind == "remove":
            remove(path)
        elif kind == "move":
            path.rename(any_path(rng, project))
        elif kind == "mode":
            if not path.is_symlink():
                folder_modes, file_modes = (0o755, 0o700, 0o2775), (0o644, 0o755, 0o600, 0o444)
                path.chmod(rng.choice(folder_modes if path.is_dir() else file_modes))
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            if kind != "write" or not path.is_file() or path.is_symlink():
                remove(path)
            if kind == "write":  # few sizes, so that size seldom gives a change away
                path.write_bytes(rng.randbytes(rng.choice((0, 8, 8, 8))))
            elif kind == "link":
                path.symlink_to(rng.choice(NAMES))
            else:
                path.mkdir()


def act(rng, actor, project):
    if rng.random() < 0.6:
        with actor.call():
            for _ in range(rng.randint(1, 4)):
                mutate(rng, project)
        return
    with actor.call(path := any_path(rng, project)), suppress(OSError):
        real = project / os.path.realpath(path)
        real.parent.mkdir(parents=True, exist_ok=True)
        real.write_bytes(rng.randbytes(8))


def differing(one, other):
    return {path for path in one | other if one.get(path) != other.get(path)}


def blocked(path, tree):
    """Whether its folder is gone, or it is a folder that still holds something."""
    parent = os.path.dirname(path)
    orphan = parent and tree.get(parent, "?")[0] != "folder"
    return orphan or any(other.startswith(f"{path}/") for other in tree)


def seeds(quick, all):
    return [s if s < quick else pytest.param(s, marks=pytest.mark.slow) for s in range(all)]


@pytest.mark.parametrize("seed", seeds(1, 20))
def test_runs_are_undone_and_redone_exactly(actor, project, picture, seed):
    rng = random.Random(seed)
    for _ in range(20):
        mutate(rng, project)
    runs = []
    for _ in range(6):
        time.sleep(0.25 if seed % 3 == 2 else 0)  # files at rest are judged by their times
        run, before = actor.start(), picture()
        for _ in range(rng.randint(1, 5)):
            act(rng, actor, project)
        after = picture()
        runs.append((run, before, after))
        files = {p for t in (before, after) for p in t if t[p][0] != "folder"}
        assert actor.files == sorted(differing(before, after) & files)

    for run, before, after in reversed(runs):
        assert actor.undo(run).restored == sorted(differing(before, after))
        assert picture() == before
    for run, before, after in runs:
        assert actor.redo(run).restored == sorted(differing(before, after))
        assert picture() == after


@pytest.mark.parametrize("seed", seeds(1, 30))
def test_none_of_the_user_s_work_is_lost(actor, project, picture, seed):
    rng = random.Random(seed)
    for _ in range(20):
        mutate(rng, project)
    for _ in range(10):
        actor.start()
        origin, left, meddled = {}, {}, set()  # before the agent's first change; after its last
        for _ in range(rng.randint(2, 8)):
            if rng.random() < 0.4:
                mutate(rng, project)
                continue
            last = picture()
            act(rng, actor, project)
            for path in differing(last, now := picture()):
                if path in left and left[path] != last.get(path):
                    meddled.add(path)
                if path not in left or left[path] == origin[path]:
                    origin[path] = last.get(path)
                left[path] = now.get(path)
        end, report = picture(), actor.undo()
        undone = picture()

        assert differing(end, undone) == set(report.restored) <= set(left)
        assert report.not_covered == []
        for path in left:
            if left[path] != end.get(path):  # the user changed it afterwards
                assert undone.get(path) == end.get(path)
                if left[path] != origin[path] != end.get(path) and path in end:
                    assert path in report.conflicts
            elif path in meddled:  # it stays, or goes back to what the user had made it
                assert undone.get(path) == origin[path] or path not in report.restored
            elif not blocked(path, undone):
                assert undone.get(path) == origin[path]
        if rng.random() < 0.5:
            actor.redo()
            assert picture() == end
