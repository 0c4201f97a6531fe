"""A change as a unified diff, in the form that `git apply` takes."""

from collections.abc import Iterator
from difflib import unified_diff
from io import StringIO

from hintloop.checkpoints.record import Change
from hintloop.checkpoints.store import Store

_CONTEXT = 3
_MOST_COMPARED = 5_000  # lines. The comparison can take quadratic time.


def patch(store: Store, name: str, change: Change) -> str:
    before, after = (s if s[:1] in ("f", "l") else "" for s in (change.before, change.after))
    if before and after and before[0] != after[0]:  # git has no single step from file to link
        return "".join([*_lines(store, name, before, ""), *_lines(store, name, "", after)])
    return "".join(_lines(store, name, before, after)) if before != after else ""


def _lines(store: Store, name: str, before: str, after: str) -> Iterator[str]:
    a, b = _quoted(f"a/{name}"), _quoted(f"b/{name}")
    yield f"diff --git {a} {b}\n"
    if not before:
        yield f"new file mode {_mode(after)}\n"
    elif not after:
        yield f"deleted file mode {_mode(before)}\n"
    elif _mode(before) != _mode(after):
        yield f"old mode {_mode(before)}\nnew mode {_mode(after)}\n"
    old, new = store.plain(before), store.plain(after)
    if old == new:
        return
    a, b = a if before else "/dev/null", b if after else "/dev/null"
    if (old_lines := _text(old)) is None or (new_lines := _text(new)) is None:
        yield f"Binary files {a} and {b} differ\n"
        return
    yield f"--- {a}\n+++ {b}\n"
    for line in _hunks(old_lines, new_lines):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    head = max(0, _shared(old, new) - _CONTEXT)
    old, new = old[head:], new[head:]
    tail = max(0, _shared(old[::-1], new[::-1]) - 2 * _CONTEXT)
    old, new = old[: len(old) - tail], new[: len(new) - tail]
    if max(len(old), len(new)) > _MOST_COMPARED:
        yield f"@@ -{head + bool(old)},{len(old)} +{head + bool(new)},{len(new)} @@\n"
        yield from (f"-{line}" for line in old)
        yield from (f"+{line}" for line in new)
        return
    for line in list(unified_diff(old, new, n=_CONTEXT))[2:]:
        if line.startswith("@@"):
            ranges = (part.partition(",") for part in line.split()[1:3])
            moved = (f"{at[0]}{int(at[1:]) + head}{comma}{size}" for at, comma, size in ranges)
            line = f"@@ {' '.join(moved)} @@\n"
        yield line


def _shared(old: list[str], new: list[str]) -> int:
    unlike = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(unlike, min(len(old), len(new)))


def _text(content: bytes) -> list[str] | None:
    if b"\0" in content:
        return None
    return StringIO(content.decode("utf-8", "replace"), newline="\n").readlines()


def _mode(state: str) -> str:
    return "120000" if state[0] == "l" else f"10{state[1:5]}"


def _quoted(name: str) -> str:
    if name.isprintable() and not {'"', "\\"} & set(name):
        return name
    raw = name.encode("utf-8", "surrogateescape")
    plain = set(range(32, 127)) - set(b'"\\')
    return '"' + "".join(chr(c) if c in plain else f"\\{c:03o}" for c in raw) + '"'
