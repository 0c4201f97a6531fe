"""Tells when a change breaks a Python, JSON or TOML file."""

import ast
import json
import tomllib
import warnings
from collections.abc import Callable
from pathlib import PurePath

MAX_CHARACTERS = 2_000_000
_SOURCE_NAME = "<hintloop source>"


def parse_python(text: str) -> ast.Module:
    # Without this, a doubtful escape in the user's code would be reported on our stderr.
    warnings.filterwarnings("ignore", module=_SOURCE_NAME)
    return ast.parse(text.encode("utf-8", "replace").decode(), _SOURCE_NAME)


def _check_python(text: str) -> None:
    # Compiling also finds what the grammar allows, such as a return that left its function.
    compile(parse_python(text), _SOURCE_NAME, "exec", dont_inherit=True)


def _check_json(text: str) -> None:
    def refuse(word: str) -> None:
        raise ValueError(f"{word} is not a JSON value")

    json.loads(text, parse_int=str, parse_constant=refuse)


_CHECKS: dict[str, tuple[str, Callable[[str], object]]] = {
    ".py": ("Python", _check_python),
    ".pyi": ("Python", _check_python),
    ".pyw": ("Python", _check_python),
    ".json": ("JSON", _check_json),
    ".ipynb": ("JSON", _check_json),
    ".toml": ("TOML", tomllib.loads),
}


def new_syntax_error(path: str, before: str | None, after: str) -> str | None:
    """None if the file failed before too: it may be in a dialect, such as JSON with comments."""
    entry = _CHECKS.get(PurePath(path).suffix.lower())
    if not entry or len(after) > MAX_CHARACTERS:
        return None
    language, check = entry
    if not (fault := _fault(check, after)) or (before and _fault(check, before)):
        return None
    return f"{language} syntax error: {fault}"


def _fault(check: Callable[[str], object], text: str) -> str | None:
    try:
        check(text)
    except SyntaxError as error:
        return f"{error.msg} (line {error.lineno})" if error.lineno else error.msg
    except ValueError as error:
        return str(error)
    except (RecursionError, MemoryError):  # too deep to tell
        return None
    return None
