import os

import pytest

from hintloop.checkpoints import UndoReport


@pytest.mark.parametrize(
    "command",
    [
        "echo new > a.txt; echo more > c.txt; rm src/b.py",
        "rm -r src; mkdir -p x/y empty; touch x/y/z",
        "chmod 755 a.txt; chmod 700 src",
        "rm link; ln -s nowhere link; ln -s src other",
        "rm -r src a.txt; echo file > src; mkdir a.txt; touch a.txt/inner",
        "mv src moved; ln -s moved src",
        "mv a.txt renamed; echo more >> renamed",
        "rm link; echo file > link; rm a.txt; ln -s link a.txt",
        "mkdir locked; touch locked/f; chmod 555 locked",
        "cp -p a.txt old; echo x >> old; touch -d 2001-01-01 old",
        "printf '\\0\\377' > \"$(printf 'odd\\nname \\303\\251')\"",
    ],
)
def test_a_command_is_undone_and_redone(actor, project, put, picture, command):
    put({"a.txt": "old\n", "src/b.py": "b\n", "src/deep/c.py": ""})
    os.symlink("a.txt", project / "link")
    before = picture()
    actor.shell(command)
    after = picture()

    changed = sorted(p for p in before | after if before.get(p) != after.get(p))
    assert actor.undo() == UndoReport(changed)
    assert picture() == before
    assert actor.redo() == UndoReport(changed)
    assert picture() == after


def test_an_edit_is_undone_with_the_folders_that_it_made(actor, picture):
    actor.write("new/deep/a.py", "a")
    assert actor.files == ["new/deep/a.py"]
    assert actor.undo().restored == ["new", "new/deep", "new/deep/a.py"]
    assert picture() == {}
