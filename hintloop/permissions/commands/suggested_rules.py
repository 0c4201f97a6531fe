"""The rules that an approval offers to store."""

import os
import re
import shlex

from hintloop.permissions.commands import shell_state, wrappers
from hintloop.permissions.commands.parts import Part

# A prefix rule for one of these would allow anything at all.
_RUN_ANYTHING = re.compile(
    r"(ba|z|da|k)?sh|python[\d.]*|node|deno|ruby|perl|php|pwsh|eval|exec|source|\.|env|sudo|doas"
    r"|xargs|find|awk|sed|ssh|rm|mv|cp|dd|tee|chmod|curl|wget|export|command|nohup|timeout|nice"
)
_HAVE_SUBCOMMANDS = re.compile(
    r"git|gh|p?npm|npx|yarn|bun|pip3?|uvx?|poetry|pdm|conda|cargo|go|docker|podman|kubectl|make"
    r"|apt(-get)?|brew|gradle|mvn|dotnet|bundle|terraform|aws|gcloud|systemctl|just"
)
_GROUPS = ("run", "exec", "pip", "tool", "compose", "pr", "issue", "dlx", "stash", "remote")


def exact(command: str) -> tuple[str, ...]:
    """A rule for this very command line, unless it cannot be written as one."""
    return (f"Bash({command})",) if _fits_a_rule(command) else ()


def for_part(part: Part) -> str | None:
    """A short prefix that covers this command and its like, or None if none would be safe."""
    if part.opaque or not part.argv or not all(map(shell_state.is_harmless, part.assigned)):
        return None
    words = wrappers.without_timing(part.written[len(part.assigned) :])
    program, length = os.path.basename(words[0]), 1
    if _HAVE_SUBCOMMANDS.fullmatch(program):
        length = 3 if "".join(words[1:2]) in _GROUPS else 2
    elif re.fullmatch(r"python[\d.]*", program) and words[1:2] == ["-m"]:
        length = 4 if words[2:3] == ["pip"] else 3
    stem = list(words[:length])
    vague = len(stem) < length or stem[-1].startswith("-")
    vague |= bool(_RUN_ANYTHING.fullmatch(os.path.basename(stem[-1])))
    vague |= bool(wrappers.inner_commands(part.argv)) and length == 1
    text = shlex.join(words if vague else stem)
    if not _fits_a_rule(text) or (vague and not part.known):
        return None
    return f"Bash({text})" if vague else f"Bash({text}:*)"


def _fits_a_rule(text: str) -> bool:
    try:
        shlex.split(text)  # a rule is read this way, and a comment may hold a lone quote
    except ValueError:
        return False
    return len(text) <= 120 and not re.search(r"[*\n]", text) and text == text.strip()
