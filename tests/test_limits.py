"""The manual's table of limits gives the figures that are in the code."""

from importlib import import_module
from operator import attrgetter

from support import ROOT

# How a row begins: the module, and then each constant whose value the row must give.
CONSTANTS = {
    "Iterations in a run": "loop.assembly DEFAULT_MAX_ITERATIONS",
    "Read-only calls": "loop.executor MAX_PARALLEL",
    "A tool's result": "loop.session MAX_RESULT_CHARACTERS",
    "`check`": "loop.finishing _CHECK_SECONDS _OUTPUT_CHARACTERS",
    "Returns to the model": "loop.finishing MAX_RETURNS",
    "A hook's `context`": "loop.hook_runner _CONTEXT_CHARACTERS",
    "`Retry-After`": "providers.retries _LONGEST_RETRY_AFTER",
    "A silent stream": "providers.wires.base _STALL_SECONDS _IN_CALL_STALL_SECONDS",
    "Nesting of a call": "providers.calls MAX_DEPTH",
    "Loading a local model": "providers.local.server LOAD_SECONDS",
    "Turns kept": "loop.compaction _MOST_LATEST_TOKENS",
    "A hint source": "hints.custom_sources SECONDS _LONGEST",
    "The linter": "hints.linter _MOST_FILES _LARGEST_FILE _MOST_FINDINGS",
    "A file of instructions": "workspace.worker.documents MAX_BYTES",
    "Memory": "knowledge.reserved_paths MAX_MEMORY_BYTES",
    "One Read": "tools.files.paging DEFAULT_LINES MAX_CHARACTERS",
    "A line in Read": "tools.files.paging MAX_LINE_CHARACTERS",
    "A file to change": "workspace.worker.files MAX_BYTES",
    "An image |": "tools.files.images MAX_BYTES MAX_SIDE SAFE_SIDE",
    "An image to decode": "tools.files.images MAX_PIXELS",
    "A notebook in Read": "tools.files.notebook_view MAX_OUTPUT_CHARACTERS MAX_IMAGES",
    "`diff` in a result": "tools.files.editing MAX_DIFF_CHARACTERS",
    "Attachments": "tools.files.attachments MAX_ATTACHMENTS",
    "Files remembered": "system_state MAX_FILES",
    "A result of Grep": "tools.search.base MAX_CHARACTERS",
    "Grep's lines": "tools.grep_tool _USUAL_LINES _MOST_LINES",
    "Backtracking": "tools.grep_tool BLOCK_SECONDS",
    "A whole Grep": "tools.search.base MAX_SECONDS",
    "A glob": "tools.search.globs _MOST_CHARACTERS _MOST_PATTERNS _MOST_EXPANDED",
    "Glob's paths": "tools.glob_tool _MOST_PATHS",
    "LS": "tools.ls_tool _MOST_ENTRIES _MOST_DEPTH",
    "Source files under": "tools.optional.code_index.search MOST_FILES",
    "A download": "tools.web.transfer MAX_BYTES",
    "A fetch with": "tools.web.transfer MAX_SECONDS",
    "Redirects": "tools.web.pages MAX_REDIRECTS",
    "A result of WebFetch": "tools.web_fetch_tool PART_CHARACTERS",
    "A command with no": "tools.bash_tool FOREGROUND_SECONDS",
    "A command's output": "workspace.worker.shell.output SHOWN_BYTES",
    "One command's saved": "workspace.worker.shell.output SAVED_BYTES",
    "One shell variable": "workspace.worker.shell.state MAX_VALUE",
    "One message to": "workspace.worker.frames MAX_FRAME",
    "A command that is parsed": "permissions.commands.syntax MAX_CHARACTERS",
    "Paths that a wildcard": "permissions.commands.parts MAX_MATCHES",
    "A settings file": "config.settings MAX_BYTES",
    "One file": "checkpoints.limits Limits.file_bytes",
    "The project, without": "checkpoints.limits Limits.tree_entries Limits.tree_bytes",
    "Runs in a conversation": "conversation.conversation MAX_UNDO",
    "Stores": "checkpoints.limits Limits.store_bytes Limits.all_stores_bytes",
    "Tools offered directly": "mcp.servers MAX_DIRECT_TOOLS MAX_DIRECT_CHARACTERS",
    "Tools of one server": "mcp.link MAX_TOOLS",
    "Piped input": "cli.stdin MAX_BYTES",
    "A request |": "web.inputs MAX_BODY",
}
UNITS = [(1, ""), (10**6, " million"), (10**6, " MB"), (2**20, " MB"), (2**30, " GB")]


def test_the_figures_are_the_codes():
    rows = (ROOT / "docs/limits.md").read_text("utf-8").splitlines()
    wrong = []
    for start, place in CONSTANTS.items():
        (row,) = (row for row in rows if row.startswith(f"| {start}"))
        limit = row.split("|")[2].replace("(", " ").replace(";", " ").replace(", ", " ")
        module, *names = place.split()
        for name in names:
            value = attrgetter(name)(import_module(f"hintloop.{module}"))
            if not any(f" {value / size:,g}{unit} " in limit for size, unit in UNITS):
                wrong.append(f"{name} is {value}, but the manual has {row}")
    assert wrong == []
