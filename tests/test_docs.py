"""The manual's examples run, and its links lead somewhere."""

import re

import pytest
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNABLE = ("README", "embedding", "tools", "conversations", "checks", "hooks")


@pytest.mark.parametrize("page", [p for p in PAGES if p.stem in RUNNABLE], ids=lambda p: p.stem)
def test_examples_run(page, server, project, monkeypatch, capsys):
    (project / "repo").mkdir()
    monkeypatch.chdir(project)
    monkeypatch.setenv("ANTHROPIC_API_KEY", server.api_key)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    server.otherwise = "A scripted reply."
    for code in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(compile(code, str(page), "exec"), {"__name__": "example"})
    assert server.requests and "error" not in capsys.readouterr().out


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            heading = rf"^#+ {anchor.replace('-', '.')}$"
            if not target.exists() or (
                anchor and not re.search(heading, target.read_text("utf-8"), re.I | re.M)
            ):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []
