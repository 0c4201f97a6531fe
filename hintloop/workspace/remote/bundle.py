"""What is sent to a target: a line of `sh` that finds Python, and the worker as a zip."""

import io
import shlex
import zipfile
from functools import cache
from pathlib import Path

READY = b"hintloop-is-ready\n"
NO_PYTHON = 97  # an exit code that ssh and the container engines do not use

_PYTHONS = ("python3", "python", *(f"python3.{minor}" for minor in range(15, 8, -1)))
_SUITABLE = "import sys; sys.exit(sys.hexversion < 0x3090000)"
_RECEIVE = "import sys; source = sys.stdin.buffer; exec(source.read(int(source.readline())))"


def script(python: str | None) -> str:
    """One line with no backslash or `!`, so that fish and csh hand it to `sh` unchanged."""
    names = shlex.join([python] if python else _PYTHONS)
    return (
        f'for p in {names}; do "$p" -I -S -c "{_SUITABLE}" </dev/null >/dev/null 2>&1 '
        f'&& exec "$p" -I -c "{_RECEIVE}"; done; exit {NO_PYTHON}'
    )


@cache
def payload() -> bytes:
    """The input that `script` expects."""
    here, buffer = Path(__file__).parent, io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sorted((here.parent / "worker").rglob("*.py")):
            archive.write(path, path.relative_to(here.parent))
    code = (here / "boot.py").read_bytes() + f"start({len(buffer.getvalue())}, {READY!r})".encode()
    return b"%d\n%b%b" % (len(code), code, buffer.getvalue())
