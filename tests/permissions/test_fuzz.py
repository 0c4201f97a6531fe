"""Random commands, rules and settings. The commands are only judged, and never run."""

import json
import random
import shlex
from contextlib import suppress

import pytest

from hintloop import ConfigError
from hintloop.permissions.commands.syntax import parse

CASES = 300
PIECES = [
    *("ls", "cat", "echo", "git", "sed", "awk", "find", "xargs", "rm", "cp", "mv", "cd", "tee"),
    *("sh -c", "eval", "env", "sudo", "timeout 1", "time", "uv run", "make", "python -m", "set"),
    *("status", "clean", "checkout", "-exec", "-rf", "-n", "-e", "--", "-", "a", "src/b", ".."),
    *("if", "then", "fi", "for i in", "do", "done", "case", "esac", "f()", "A=1", "a[0]=", "~"),
    *("$(", "${", "$((", "$a", "<(", "[[", "]]", "&&", "||", ">>", "2>&1", "<<E\n", "\nE\n", "<<<"),
    *"'\"`\\(){}[]<>|&;#*?!=$,/:\n\t\r\0é",
]
WRAPPERS = [
    *("{} && ls", "ls; {}", "ls | {}", "false || {}", "ls\n{}", "{} &\nls", "( {} )", "{{ {}; }}"),
    *("echo $( {} )", 'echo "$( {} )"', "cat <( {} )", "A=$( {} )", "f() {{ {}; }}"),
    *("if ls; then {}; fi", "while {}; do ls; done", "for i in 1; do {}; done"),
    *("case a in a) {};; esac", "sh -c {quoted}", "bash -ec {quoted}", "eval {quoted}"),
    *("ls | xargs sh -c {quoted}", "find . -exec sh -c {quoted} \\;", "trap {quoted} EXIT"),
]
PREFIXES = ["", "A=1 ", "sudo ", "env B=2 ", "timeout 5 ", "nohup ", "command ", "uv run "]


def noise(rng, pieces=PIECES):
    chosen = rng.choices(pieces, k=rng.randint(1, 8))
    return "".join(piece + rng.choice(["", " ", " "]) for piece in chosen).strip(" ")


def wrapped(rng, command):
    command = "".join(rng.choices(PREFIXES, k=2)) + command
    for form in rng.choices(WRAPPERS, k=rng.randint(0, 4)):
        command = form.format(command, quoted=shlex.quote(command))
    return command


def test_any_text_gets_a_verdict_and_what_is_not_parsed_is_not_read_only(judge):
    rng = random.Random(1)
    deny = ["Bash(curl:*)", "Read(secret)", "Edit(locked/**)"]
    plan, bypass, auto = judge("plan"), judge("bypass", deny=deny), judge("auto", True)
    for text in (noise(rng) for _ in range(CASES * 3)):
        verdicts = [each.command(text) for each in (plan, bypass, auto)]
        if parse(text) is None:
            assert not any(verdict.read_only for verdict in verdicts), text
            assert (verdicts[0].decision, verdicts[2].decision) == ("deny", "ask"), text


@pytest.mark.parametrize("ending", ["", "\nls <> a"], ids=["parsed", "not parsed"])
def test_a_deny_rule_wins_however_the_command_is_wrapped(judge, ending):
    rng, bypass = random.Random(2), judge("bypass", allow=["Bash"], deny=["Bash(git push:*)"])
    for _ in range(CASES):
        text = wrapped(rng, rng.choice(["git push", "/bin/git -C a 'push' b"])) + ending
        assert bypass.command(text).decision == "deny", text


def test_a_command_that_writes_is_never_read_only_however_it_is_wrapped(judge):
    rng, bypass = random.Random(3), judge("bypass")
    for _ in range(CASES):
        text = wrapped(rng, rng.choice(["touch a", "ls > a", "sort -o a b", "sed -i p a"]))
        assert not bypass.command(text).read_only, text


def test_the_rules_that_always_would_store_allow_the_command(judge):
    rng, offered = random.Random(4), 0
    ask = judge("ask", load_settings=False)
    for text in (f"tool {noise(rng)}" for _ in range(CASES * 2)):
        ask.state.policy.allow.commands.clear()
        if rules := ask.command(text).rules:
            offered += 1
            ask.state.policy.remember(rules)
            assert (ask.command(text).decision, ask.state.notices) == ("allow", []), text
    assert offered > CASES / 3


@pytest.mark.filterwarnings(
    "ignore:Possible:FutureWarning"
)  # from `re`, about a class such as [[a]
def test_any_rule_is_kept_or_reported(judge):
    rng = random.Random(5)
    pieces = [*PIECES, "**", "/**", ":*", "domain:", "a.org", "[a-", "[z-a]", "~a", "//", "\ud800"]
    for _ in range(CASES):
        tool = rng.choice(["Bash", "Read", "Edit", "WebFetch", "mcp__a", "*", ""])
        rule = f"{tool}({noise(rng, pieces)})"
        each = judge("ask", allow=[rule], deny=[rule, "Bash(curl:*)"], load_settings=False)
        assert all(notice.startswith("Skipped the") for notice in each.state.notices), rule
        assert each.command("curl a").decision == "deny", rule
        assert each.edit("a").decision != "allow", rule
        assert each("WebFetch", "fetch", noise(rng, pieces)).decision != "allow", rule


def test_any_settings_file_is_used_or_refused_by_name(judge, home):
    rng, path = random.Random(6), home / "settings.json"
    keys = ["allow", "deny", "permissions", "sandbox", "mode", "network", "writable", "version"]
    keys += ["extra_directories", "permission_mode", "other"]

    def value(depth):
        kinds = [noise(rng), "Read(a)", "on", "~\0", "~\ud800", None, True, 1, 2.5]
        if depth and rng.random() < 0.6:
            return rng.choice([[value(depth - 1)], table(depth - 1)])
        return rng.choice(kinds)

    def table(depth):
        return {key: value(depth) for key in rng.sample(keys, rng.randint(0, 3))}

    for _ in range(CASES):
        data = bytearray(json.dumps(table(2)).encode())
        with suppress(IndexError):
            data[rng.randrange(len(data) * 3)] = rng.randrange(256)
        path.write_bytes(data)
        try:
            judge(None)
        except ConfigError as error:
            assert str(path) in str(error), data


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "sed '" + "; p" * 60 + "; w a' a",
        "eval $(" * 40 + "ls" + ")" * 40,
        "find " + "-exec find " * 60,
        "touch " + "{," * 3000,
        "touch " + "'a'[" * 3000 + "*",
        "tool " + "a " * 200,
        "touch 'a'" + " ==" * 20_000,
        "touch " + ")" * 20_000,
    ],
    ids=lambda text: text[:12],
)
def test_repetition_does_not_make_the_work_explode(judge, text):
    plan = judge("plan", deny=["Bash(tool *a*a*a*a*a*a*a*a*b)"])
    assert "read-only" in plan.command(text).reason
