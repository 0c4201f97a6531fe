"""Numbers, times and paths as people write them."""

from datetime import UTC, datetime
from pathlib import Path


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"


def money(dollars: float) -> str:
    return f"${dollars:.3f}" if 0 < dollars < 0.1 else f"${dollars:,.2f}"


def age(then: datetime) -> str:
    seconds = int((datetime.now(UTC) - then).total_seconds())
    for unit, size in (("day", 86_400), ("hour", 3_600), ("minute", 60)):
        if seconds >= size:
            return f"{count(seconds // size, unit)} ago"
    return "just now"


def short_path(path: str | Path) -> str:
    inside = Path(path).is_relative_to(Path.home())
    return str("~" / Path(path).relative_to(Path.home()) if inside else path)


def dotted(*parts: object) -> str:
    return " · ".join(str(part) for part in parts if part)
