from collections.abc import Iterator, Sequence

from hintloop.messages import Json
from hintloop.permissions.actions import Action
from hintloop.system_state import SystemState
from hintloop.tools import globbing, searching
from hintloop.tools.base import BaseTool
from hintloop.tools.result import ToolResult
from hintloop.workspace import Workspace

_USUAL_DEPTH = 2
_MOST_DEPTH = 50
_MOST_ENTRIES = 400


class LSTool(BaseTool):
    name = "LS"
    read_only = True

    def action(self, params: Json) -> Action:
        return Action("read", searching.place(self.state, params))

    def _execute_impl(self, params: Json) -> ToolResult:
        path, depth = self.action(params).target, int(params.get("depth", _USUAL_DEPTH))
        ignore = params.get("ignore", ())
        lines, cut = _draw(self.state, self.workspace, path, depth, _MOST_ENTRIES, ignore)
        top = searching.on_one_line(self.state.display(path)).rstrip("/\\") + "/"
        lines = [top, *(f"  {line}" for line in lines or ["(empty, or all ignored)"])]
        if cut:
            lines.append("[Not all is shown. List a subfolder, or use Glob.]")
        output = "\n".join(lines)
        return ToolResult(True, {"output": output, "truncated": cut}, text=output)


def draw_tree(state: SystemState, path: str, *, depth: int = 2, max_entries: int = 60) -> str:
    """What is in a folder, as LS draws it. It blocks, and is empty for an empty folder."""
    return "\n".join(_draw(state, state.workspace, path, depth, max_entries, ())[0])


def _draw(
    state: SystemState,
    workspace: Workspace,
    path: str,
    depth: int,
    most: int,
    ignore: Sequence[str],
) -> tuple[list[str], bool]:
    """The lines, and whether any were left out."""
    # `build/**` means the folder too.
    globs = [*ignore, *(glob.removesuffix("**") for glob in ignore if glob.endswith("/**"))]
    found = searching.request(
        state,
        workspace,
        "names.tree",
        path=path,
        depth=min(depth, _MOST_DEPTH),
        most=most,
        ignore=globbing.anchored(globs, path, state.current_directory),
        **searching.scope(state),
    )
    lines = list(_lines(found["tree"], ""))
    shown = searching.fitting(lines)
    return shown, found["too_deep"] or len(shown) < len(lines) or _has_more(found["tree"])


def _lines(folder: Json, indent: str) -> Iterator[str]:
    for node in folder.get("entries", ()):
        name = node["name"] + "/" * node.get("folder", False)
        name += f" -> {node['link']}" if node.get("link") else ""
        name += f" ({node['error']})" if node.get("error") else ""
        yield indent + searching.on_one_line(name)
        yield from _lines(node, indent + "  ")
    if folder.get("more"):
        yield f"{indent}… {folder['more']:,} more"


def _has_more(folder: Json) -> bool:
    return bool(folder.get("more")) or any(map(_has_more, folder.get("entries", ())))
