import random

import pytest

from hintloop.permissions.commands.syntax import Command, parse, parse_with_grammar, walk


def programs(text):
    return [c.argv[0] for c in walk(parse(text)) if isinstance(c, Command) and c.words]


def test_lists_and_pipelines_are_grouped_as_in_bash():
    script = parse("a && b | c > x 2>&1 y || ! d & e\nf")
    shape = [([s.argv for s in p.stages], p.then, p.negated) for p in script]
    assert shape == [
        ([["a"]], "&&", False),
        ([["b"], ["c", "y"]], "||", False),
        ([["d"]], "&", True),
        ([["e"]], ";", False),
        ([["f"]], ";", False),
    ]
    assert [(r.operator, r.writes) for r in script[1].stages[1].redirects] == [
        (">", True),
        (">&", False),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('A=$(a) b "$(c `d`)" <(e) > $(f)', "a d c e f b"),
        ("cat <<EOF > f && rm x\n$(id)\nEOF\nls", "id cat rm ls"),
        ("cat <<'EOF' | sh\n$(id) `id`\nEOF", "cat sh"),
        ("cat <<-EOF\n\t$HOME\n\tEOF", "cat"),
        ("git commit -m \"$(cat <<'EOF'\nhi ) `x`\nEOF\n)\"", "cat git"),
        ("if a; then b; else c; fi; for i in $(d); do e; done; f() { g; }", "a b c d e g"),
        ("case $(a) in x|y) b;; *) c;; esac; while d; do (e); done", "a b c d e"),
        (
            "[ -f $(a) ] && [[ $(b) == x ]]; export X=$(c); echo ${y:-$(d)}",
            "a [ b [[ c export d echo",
        ),
        ("a | b | c\nd > x\ne | f | g # note\nh && i", "a b c d e f g h i"),
        ("ls\n\\rm x", "ls rm"),
        ("a \\\n  b &&\\\n c", "a c"),
        ("echo é; r'm' x; \"l\"s", "echo rm ls"),
        ("# nothing", ""),
        ("a[$(b)]=1 c; X=1 Y=$(d)", "b c d"),
        ("[[ $(a) =~ ^x+$ && -f y ]]; [ ! -f x -a -d y ]", "a [[ ["),
        ("echo === a ===; b; echo ==; c =~ d; [ a == b ]", "echo b echo c ["),
        ("time (a | b); time for i in 1; do c; done; time { d; }; time e", "a b c d time"),
        ("python - <<'PY'\nPYTHON = 1\n  PY\nPY\nls", "python ls"),
        ("cat <<-EOF\nEOFError $(a)\n\tEOF\nb\nEOF", "a cat b EOF"),
        ("cat > a <<'EOF'; b\nc\nEOF\nd", "cat b d"),
        ("cat <<'EOF'\n\\begin{a}\nEOF\nb", "cat b"),
        ("cat <<EOF\na:\n  $(id)\nEOF", "id cat"),
        ("python - <<'PY' 2>&1 | tail\nx\nPY", "python tail"),
        ("cat <<'EOF'>a\nEOF\nls $a/$b.py", "cat ls"),
    ],
)
def test_every_command_is_found(text, expected):
    assert programs(text) == expected.split()


def test_a_dash_before_a_redirection_is_kept():
    assert parse("python3 - <<'PY'\nx = 1\nPY")[0].stages[0].argv == ["python3", "-"]


@pytest.mark.parametrize(
    ("text", "value", "pattern"),
    [
        (r"a\ b", "a b", False),
        (r"""'a'"\$b\q"c""", r"a$b\qc", False),
        ("*.py", "*.py", True),
        ("'*.py'", "*.py", False),
        ("~/x", "~/x", False),
        ("'~/x'", "./~/x", False),
        ("{}", "{}", False),
        ("HEAD@{1}", "HEAD@{1}", False),
        ("{a,b}", None, False),
        ('"$x"', None, False),
        (r"$'\x41'", None, False),
    ],
)
def test_a_word_has_its_value_where_that_is_known(text, value, pattern):
    word = parse(f"echo {text}")[0].stages[0].words[1]
    assert (word.text, word.value, word.pattern) == (text, value, pattern)


@pytest.mark.parametrize(
    "text",
    [
        "echo 'open",
        "ls &&",
        "ls \0",
        "echo 'a'" + " ==" * 60,
        "cat <<'E+F'\nE+F",
        "ec\\\nho a",
        "echo \\ #; rm x",
        "echo 'q'\\ z",
        "ls\rrm x",
        "x=$ rm",
        "x=\\\n rm",
        "[ a > b ]",
        "echo ${a:-`id`}",
        "echo ${a#$(id)}",
        "echo \"${a:-'$(id)'}\"",
        "echo `a \\`b\\``",
        "cat <<EOF\n`id`\nEOF",
        "cat <<EOF\n$\\\n  $(id)\nEOF",
        "cat <<EOF\nEO\\\nF\nrm x\nEOF",
        "echo " + "$(" * 2000 + ")" * 2000,
        "echo " + "x" * 200_000,
    ],
    ids=lambda text: text[:30],
)
def test_what_the_grammar_could_misread_is_not_parsed(text):
    assert parse(text) is None


def test_plain_words_are_read_as_the_grammar_reads_them():
    rng, compared = random.Random(1), 0
    pieces = ["a", "B", "if", "export", "time", "0x1", *"_./%:,@+=-7   "]
    for _ in range(3000):
        text = "".join(rng.choices(pieces, k=rng.randint(1, 9)))
        if slow := parse_with_grammar(text):
            compared += 1
            assert shape(parse(text)) == shape(slow), text
    assert compared > 2000


def shape(script):
    return [(stage.argv, stage.assignments) for stage in walk(script)]


def test_a_long_here_document_is_parsed_and_an_endless_pipeline_is_not():
    assert parse("cat > a <<EOF\n" + "a $b and $c\n" * 2000 + "EOF")
    assert parse("ls" + " | cat" * 5001) is None
