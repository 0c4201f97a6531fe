"""Reads the files in which benchmarks are published."""

import gzip
import json
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hintloop import ConfigError
from hintloop.extras import require
from hintloop.messages import Json


def read_text(path: Path) -> str:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(
            path, "rt", encoding="utf-8-sig"
        ) as file:
            return str(file.read())
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise ConfigError(f"{path} is not a whole gzip file.") from None


def read_records(
    path: Path, needed: Sequence[str], optional: Sequence[str] = ()
) -> Iterator[tuple[str, Json]]:
    """Each record and where it stands. The fields that are named must be text."""
    for place, record in _values(path):
        where = f"{path}, {place}"
        if not isinstance(record, dict):
            raise ConfigError(f"{where} is not a JSON object.")
        check_text(record, where, needed, optional)
        yield where, record


def check_text(record: Json, where: str, needed: Sequence[str], optional: Sequence[str]) -> None:
    for name in (*needed, *optional):
        if not isinstance(value := record.get(name), str | None):
            raise ConfigError(f"{where}: {name} must be text.")
        if name in needed and not (value and value.strip()):
            raise ConfigError(f"{where} has no {name}.")


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise ConfigError(f"{path}, line {line} is not valid JSON: {error.msg}.") from None


def _values(path: Path) -> Iterator[tuple[str, Any]]:
    if path.suffix.lower() == ".parquet":
        rows = _parquet_rows(path)
    elif (text := read_text(path)).lstrip().startswith("["):
        rows = parse_json(text, path)
    else:
        lines = ((n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip())
        return ((f"line {n}", parse_json(line, path, n)) for n, line in lines)
    return ((f"record {n}", row) for n, row in enumerate(rows, 1))


def _parquet_rows(path: Path) -> Any:
    parquet = require("pyarrow.parquet", "evals", "Reading Parquet")
    try:
        return parquet.ParquetFile(path).read().to_pylist()
    except ValueError as error:
        raise ConfigError(f"Cannot read {path}: {error}") from None
