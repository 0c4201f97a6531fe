"""What an undo or a redo did."""

from dataclasses import asdict, dataclass, field

from hintloop.messages import Json

_MOST_SHOWN = 20


@dataclass(frozen=True)
class UndoReport:
    """Paths are relative to the project, and sorted."""

    restored: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)  # left alone, lest someone's work be lost
    not_covered: list[str] = field(default_factory=list)  # changed, with no copy to go back to
    reasons: dict[str, str] = field(default_factory=dict)  # for each path in the last two

    def to_dict(self) -> Json:
        return asdict(self)

    def __str__(self) -> str:
        count = len(self.restored)
        lines = [f"Restored {count or 'no'} {'path' if count == 1 else 'paths'}."]
        for title, paths in (("Left alone", self.conflicts), ("Not covered", self.not_covered)):
            lines += [f"{title}: {shown(p)}: {self.reasons[p]}." for p in paths[:_MOST_SHOWN]]
            if len(paths) > _MOST_SHOWN:
                lines.append(f"{title}: {len(paths) - _MOST_SHOWN:,} more.")
        return "\n".join(lines)


def shown(path: str) -> str:
    """A file's name may hold a line break or a terminal's control codes."""
    return path if path.isprintable() else ascii(path)
