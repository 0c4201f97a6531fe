"""Which programs are real checks: tests, type checkers, linters and compilers."""

import re
from collections.abc import Sequence
from itertools import pairwise
from posixpath import basename

_ALWAYS = {
    *("pytest", "py.test", "unittest", "doctest", "nose2", "tox", "nox", "mypy", "pyright"),
    *("basedpyright", "pylint", "flake8", "pyflakes", "pycodestyle", "py_compile", "compileall"),
    *("jest", "vitest", "mocha", "ava", "tsc", "vue-tsc", "eslint", "oxlint", "stylelint"),
    *("rspec", "rubocop", "phpunit", "phpstan", "ctest", "bats", "shellcheck", "staticcheck"),
}
_COMPILERS = {"cc", "c++", "gcc", "g++", "clang", "clang++", "rustc", "javac", "swiftc"}
# These are checks only with one of the subcommands, or one of the options.
_SUBCOMMANDS = {
    "ruff": {"check"},
    "ty": {"check"},
    "pyrefly": {"check"},
    "biome": {"check", "lint", "ci"},
    "playwright": {"test"},
    "cargo": {"test", "nextest", "check", "clippy", "build"},
    "go": {"test", "vet", "build"},
    "golangci-lint": {"run"},
    "deno": {"test", "check", "lint"},
    "dotnet": {"test", "build"},
    "swift": {"test", "build"},
    "zig": {"test", "build"},
    "bazel": {"test", "build"},
    "mix": {"test", "compile"},
    "dart": {"test", "analyze"},
    "flutter": {"test", "analyze"},
    "rails": {"test"},
    "hatch": {"test"},
    "django": {"test", "check"},
    "manage.py": {"test", "check"},
}
_OPTIONS = {
    "node": {"--test", "--check"},
    "cmake": {"--build"},
    "php": {"-l"},
    "ruby": {"-c"},
    "bash": {"-n"},
    "sh": {"-n"},
}
_PACKAGE_MANAGERS = {"npm", "pnpm", "yarn", "bun"}
_TASK_RUNNERS = {"make", "ninja", "just", "rake", "mvn", "mvnw", "gradle", "gradlew"}
_TASK = re.compile(
    r"([\w:-]*:)?(tests?|check|lint|type-?check|build|compile|verify|all)([:_-][\w:-]*)?"
)
_TEST_SCRIPT = re.compile(r"(test_\w+|\w+_test|tests?|run_?tests)\.(py|sh)")
_PYTHON = re.compile(r"(python|pypy)[\d.]*|py")
_WRAPPERS = (
    *((name, "run") for name in ("uv", "poetry", "pipenv", "pdm", "hatch")),
    *((name, "exec") for name in ("npm", "pnpm", "yarn", "bundle")),
    *((name,) for name in ("uvx", "npx", "bunx", "time", "env")),
)
_LAUNCHER_OPTIONS = {
    *("--with", "--extra", "--group", "--python", "--directory", "--project", "--package"),
    *("--source", "-k"),
}
# The word after one of these is its value, and no subcommand or task.
_VALUE_OPTIONS = {"-C", "--prefix", "--filter", "--workspace", "--dir", "--cwd", "--tests", "-pl"}
_LAUNCHER_FLAG = re.compile(
    r"--|-[mqy]|--(frozen|locked|offline|quiet|dev|yes|branch|no-(sync|install)|all-[a-z]+)"
)
_CHECKS_NOTHING = {
    *("--help", "-h", "--version", "-version", "--collect-only", "--co", "--fixtures", "--markers"),
    *("--exit-zero", "--fix-only", "--dry-run", "--list", "-list", "--listTests", "--init"),
    *("--show-settings", "--show-files", "--showConfig", "--if-present", "--setup-plan"),
}
# Short options with which only these programs check nothing.
_ONLY_SHOWS = {
    "-v": {"tsc", "vue-tsc", "eslint", "jest", "vitest", "rspec", "rubocop", "make"},
    "-l": {"tox", "nox"},
    "-N": {"ctest"},
    "-E": _COMPILERS,
}

_WORD = re.compile(r"[\w+]+")
_FIRST_WORDS = {
    _WORD.findall(name)[0]
    for names in (_ALWAYS, _COMPILERS, _SUBCOMMANDS, _OPTIONS, _PACKAGE_MANAGERS, _TASK_RUNNERS)
    for name in names
}


def may_hold_check(command: str) -> bool:
    """A quick look, so that most commands are never parsed."""
    return "test" in command or not _FIRST_WORDS.isdisjoint(_WORD.findall(command))


def runs_check(argv: Sequence[str]) -> bool:
    """Whether this one program, run with these arguments, fails when the project is wrong."""
    program, *arguments = _unwrap(argv) or [""]
    name, operands = _name(program), _operands(arguments)
    if _CHECKS_NOTHING.intersection(arguments) or arguments == ["-V"]:
        return False
    if any(name in _ONLY_SHOWS.get(word, ()) for word in arguments):
        return False
    if name in _COMPILERS:
        return bool(operands)
    if name in _PACKAGE_MANAGERS:
        operands = operands[2:] if operands[:1] == ["workspace"] else operands
        script = operands[1:2] if operands[:1] == ["run"] else operands[:1]
        return any(_TASK.fullmatch(word) or word in _ALWAYS for word in script)
    if name in _TASK_RUNNERS:
        return _runs_check_tasks(name, arguments)
    if name in _SUBCOMMANDS:
        return bool(_SUBCOMMANDS[name].intersection(operands[:1]))
    if name in _OPTIONS:
        return bool(_OPTIONS[name].intersection(arguments[:1]))
    return name in _ALWAYS or is_test_script(argv)


def is_test_script(argv: Sequence[str]) -> bool:
    return any(_TEST_SCRIPT.fullmatch(basename(program)) for program in _unwrap(argv)[:1])


def _runs_check_tasks(name: str, arguments: list[str]) -> bool:
    if {"-n", "-i", "--ignore-errors", "--fail-never"}.intersection(arguments):
        return False
    # Not a number of jobs, which `-j` may or may not have, or a variable.
    tasks = [w for w in _operands(arguments) if not re.fullmatch(r"\d+|\$\(nproc\)|[A-Z_]+=.*", w)]
    if not tasks:
        return name in ("make", "ninja")
    return tasks[-1] != "clean" and all(t == "clean" or _TASK.fullmatch(t) for t in tasks)


def _operands(arguments: Sequence[str]) -> list[str]:
    return [
        word
        for before, word in pairwise(["", *arguments])
        if not word.startswith(("-", "+")) and before not in _VALUE_OPTIONS
    ]


def _name(program: str) -> str:
    return basename(program).removesuffix(".exe")


def _unwrap(argv: Sequence[str]) -> list[str]:
    """The command that launchers such as `uv run` and `python -m` end up running."""
    words = list(argv)
    while len(words) > 1:
        head = (_name(words[0]), words[1])
        if wrapper := next((w for w in _WRAPPERS if head[: len(w)] == w), None):
            words = _past_options(words[len(wrapper) :])
        elif head[0] == "timeout":
            words = _past_options(words[1:])[1:]
        elif head == ("coverage", "run"):
            words = _past_options(words[2:])
        elif _PYTHON.fullmatch(head[0]):
            words = _python_target(words[1:])
        elif head[0] in ("bash", "sh") and _TEST_SCRIPT.fullmatch(basename(head[1])):
            words = words[1:]
        else:
            break
    return words


def _past_options(words: list[str]) -> list[str]:
    """An unknown option may take the next word as its value, so nothing after it is known."""
    while words and (words[0].startswith("-") or re.fullmatch(r"\w+=.*", words[0])):
        if words[0] in _LAUNCHER_OPTIONS:
            words = words[2:]
        elif "=" in words[0] or _LAUNCHER_FLAG.fullmatch(words[0]):
            words = words[1:]
        else:
            return []
    return words


def _python_target(words: list[str]) -> list[str]:
    while words and words[0].startswith("-"):
        option, *words = words
        if option in ("-W", "-X"):
            words = words[1:]
        elif module := re.fullmatch(r"-[BEIOPSbqsu]*m(.*)", option):
            return [module[1], *words] if module[1] else words
        elif not re.fullmatch(r"-([BEIOPSbqsu]+|[WX].+)", option):
            return []
    return words if words and words[0].endswith(".py") else []
