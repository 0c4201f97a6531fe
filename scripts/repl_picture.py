"""Makes docs/repl.png from the real program in tmux. Only the model's replies are scripted.

Needs tmux, Pillow and the DejaVu fonts:  uv run --extra images python scripts/repl_picture.py
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont
from rich.cells import cell_len
from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from hintloop.cli import demo
from hintloop.testing import Call, Reply, ScriptedServer

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT / "tests"))
from terminal import Tmux  # noqa: E402

COLUMNS, FONT_SIZE, ROW_HEIGHT, MARGIN = 88, 25, 34, 36
PALETTE = ("282c34", "e06c75", "98c379", "e5c07b", "61afef", "c678dd", "56b6c2", "dcdfe4")
DARK = TerminalTheme((24, 26, 32), (220, 223, 228), [tuple(bytes.fromhex(c)) for c in PALETTE])

FILES = {
    "stats.py": demo.FILES["stats.py"],
    "test_stats.py": """\
from stats import median


def test_odd():
    assert median([3, 1, 2]) == 2


def test_even():
    assert median([4, 1, 3, 2]) == 2.5
""",
}
TEST = Call("Bash", {"command": "pytest -q --no-summary"})
SCRIPT = (
    Reply(calls=[TEST, Call("Read", {"file_path": "stats.py"})]),
    Reply("An even count needs the mean of the two middle values.", [Call("Edit", demo.FIX)]),
    Reply(calls=[TEST]),
    Reply("`median` now handles an **even** number of values, and both tests pass."),
)


def paint(screen: str, columns: int, theme: TerminalTheme = DARK) -> Image.Image:
    """Draws what tmux captured, cell by cell."""
    console, rows = Console(), Text.from_ansi(screen).split()
    fonts = {
        bold: ImageFont.truetype(f"DejaVuSansMono{'-Bold' * bold}.ttf", FONT_SIZE)
        for bold in (False, True)
    }
    cell = fonts[False].getlength("m")
    size = (round(columns * cell) + 2 * MARGIN, len(rows) * ROW_HEIGHT + 2 * MARGIN)
    image = Image.new("RGB", size, theme.background_color)
    pen = ImageDraw.Draw(image)
    for number, row in enumerate(rows):
        x, y = float(MARGIN), MARGIN + number * ROW_HEIGHT
        for offset, character in enumerate(row.plain):
            style = row.get_style_at_offset(console, offset)
            ink = style.color.get_truecolor(theme) if style.color else theme.foreground_color
            if style.dim:
                ink = [
                    (3 * a + 2 * b) // 5 for a, b in zip(ink, theme.background_color, strict=True)
                ]
            pen.text((x, y), character, tuple(ink), fonts[bool(style.bold)])
            if style.underline:
                pen.line((x, y + FONT_SIZE + 3, x + cell, y + FONT_SIZE + 3), tuple(ink))
            x += cell * cell_len(character)
    return image


def capture() -> str:
    with tempfile.TemporaryDirectory() as folder, ScriptedServer(*SCRIPT) as server:
        home = Path(folder).resolve()
        (project := home / "stats").mkdir()
        for name, text in FILES.items():
            (project / name).write_text(text)
        env = {
            "HOME": str(home),
            "HINTLOOP_HOME": str(home / ".hintloop"),
            "ANTHROPIC_API_KEY": server.api_key,
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "PYTEST_ADDOPTS": "-p no:cacheprovider",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        with Tmux(project, columns=COLUMNS, env=env) as terminal:
            model = ("--provider", "anthropic", "--base-url", server.url)
            terminal.start(*model, "--allow", "Bash(pytest:*)")
            terminal.see("auto mode")
            time.sleep(8)  # a person would be typing while the SDK loads
            terminal.enter("Fix the failing test")
            terminal.see("Done in")
            screen = terminal.text(colour=True)
            terminal.press("C-d")
            terminal.see("exit=0")
            return screen


if __name__ == "__main__":
    paint(capture(), COLUMNS).quantize(128).save(ROOT / "docs" / "repl.png", optimize=True)
