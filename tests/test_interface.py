"""Programs written against a release keep working: nothing in interface.txt may go or change."""

import asyncio
import re

import pytest
from interface import REQUIRED, describe
from support import ROOT

from hintloop.web import WebApp

PIN = ROOT / "tests/interface.txt"
RECORD = "uv run pytest tests/test_interface.py --record-interface"
PREFACE = (
    f"# The public interface. Lines may be added, and never removed. To add them:\n# {RECORD}\n"
)


def parse(text):
    sections = re.findall(r"^\[(.+)\]\n((?:.+\n)*)", text, re.MULTILINE)
    return {heading: facts.splitlines() for heading, facts in sections}


def render(interface):
    sections = ("\n".join([f"[{heading}]", *facts, ""]) for heading, facts in interface.items())
    return "\n".join([PREFACE, *sections])


def breaks(pinned, current):
    for heading, old in pinned.items():
        if (new := current.get(heading)) is None:
            yield f"{heading} is gone"
            continue
        optional = {fact.partition(" = ")[0] + REQUIRED for fact in new}  # no longer required
        yield from (f"{heading} lost: {fact}" for fact in old if fact not in {*new, *optional})
        demands = (fact for fact in new if fact.endswith(REQUIRED) and fact not in old)
        yield from (f"{heading} demands: {fact}" for fact in demands)


@pytest.fixture
def current(state, server, project):
    app = WebApp(**server.options(), working_directory=project)
    yield describe(state, server, app)
    asyncio.run(app.aclose())


def test_the_interface_only_grows(current, request):
    pinned = parse(PIN.read_text("utf-8"))
    if broken := list(breaks(pinned, current)):
        advice = "This would break programs that use hintloop. Keep the old beside the new."
        pytest.fail("\n  ".join([advice, *broken]), pytrace=False)
    added = [
        f"{h}: {f}" for h, facts in current.items() for f in facts if f not in pinned.get(h, ())
    ]
    if request.config.getoption("--record-interface"):
        PIN.write_text(render(current), "utf-8", newline="\n")
    elif added:
        advice = f"These are new. To promise them for good, run: {RECORD}"
        pytest.fail("\n  ".join([advice, *added]), pytrace=False)


def test_the_manual_and_the_examples_import_only_public_names():
    pinned = parse(PIN.read_text("utf-8"))
    internal = [
        f"{path.name}: {module}.{name}"
        for path in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.*")]
        for module, names in re.findall(
            r"from (hintloop\S*) import ([\w, ]+)", path.read_text("utf-8")
        )
        for name in names.split(", ")
        if f"{module}.{name}" not in pinned
    ]
    assert internal == []


@pytest.mark.parametrize(
    ("now", "compatible"),
    [
        (["argument 1: a (required)", "argument 2: b = 1", "keyword c = 2"], True),
        (["argument 1: a = None", "argument 2: b = 1"], True),
        (["argument 1: a (required)"], False),
        (["argument 1: z (required)", "argument 2: b = 1"], False),
        (["argument 1: a (required)", "argument 2: b = 2"], False),
        (["argument 1: a (required)", "keyword b = 1"], False),
        (["argument 1: a (required)", "argument 2: b = 1", "keyword c (required)"], False),
        (None, False),
    ],
)
def test_what_counts_as_a_break(now, compatible):
    pinned = parse(render({"f": ["argument 1: a (required)", "argument 2: b = 1"]}))
    assert any(breaks(pinned, {"f": now})) != compatible
