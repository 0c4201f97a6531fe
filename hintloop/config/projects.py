"""What the user decided about each project. It is stored outside the project, out of its reach."""

import json
import os
from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path

from hintloop.config.paths import home
from hintloop.errors import ConfigError
from hintloop.messages import Json

PathLike = str | os.PathLike[str]


def is_remote(project: PathLike) -> bool:
    """A project that is not on this machine goes by an address, and any other by its folder."""
    return "://" in os.fspath(project)


def project_name(root: PathLike) -> str:
    return os.fspath(root if is_remote(root) else Path(root).expanduser().resolve())


def project_key(root: PathLike) -> str:
    return sha256(os.fsencode(project_name(root))).hexdigest()[:24]


def record_path(root: PathLike) -> Path:
    return home() / "projects" / f"{project_key(root)}.json"


def is_trusted(root: PathLike) -> bool:
    """Trust is for one folder alone, since a folder below it may be somebody's clone."""
    return _read(root).get("trusted") is True


def trust(root: PathLike, trusted: bool = True) -> None:
    _update(root, lambda record: record.update(trusted=trusted))


def remembered_rules(root: PathLike) -> list[str]:
    rules = _read(root).get("allow")
    return [rule for rule in rules if isinstance(rule, str)] if isinstance(rules, list) else []


def remember_rules(root: PathLike, rules: Sequence[str]) -> None:
    def add(record: Json) -> None:
        record["allow"] = list(dict.fromkeys([*remembered_rules(root), *rules]))

    _update(root, add)


def _read(root: PathLike) -> Json:
    try:
        record = json.loads(record_path(root).read_bytes())
    except (OSError, ValueError):  # a record only grants, so going without is safe
        return {}
    return record if isinstance(record, dict) else {}


def _update(root: PathLike, change: Callable[[Json], None]) -> None:
    from filelock import FileLock

    path = record_path(root)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(path.with_name("lock"), timeout=10):
            record = {"root": project_name(root)} | _read(root)
            change(record)
            draft = path.with_suffix(".new")
            draft.write_text(json.dumps(record, indent=2) + "\n")
            draft.replace(path)
    except OSError as error:
        raise ConfigError(f"Cannot save {path}: {error.strerror or error}.") from None
