"""The classes and functions of a source file, with their lines."""

import ast
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import PurePath
from typing import Any

from hintloop.errors import ToolError
from hintloop.extras import require
from hintloop.syntax_trees import syntax_tree
from hintloop.text import one_line
from hintloop.tools.files.grammars import GRAMMARS, Grammar
from hintloop.tools.files.syntax import MAX_CHARACTERS, parse_python

_MOST_CHARACTERS = 300  # of a signature
_FUNCTION_VALUES = {"arrow_function", "function_expression", "generator_function", "class"}


@dataclass(frozen=True)
class Symbol:
    line: int
    end_line: int
    depth: int
    signature: str

    def __str__(self) -> str:
        return f"{self.line}-{self.end_line}\t{'  ' * self.depth}{self.signature}"


def outline(text: str, name: str) -> list[Symbol]:
    grammar = GRAMMARS.get(PurePath(name).suffix.lower())
    if grammar is None:
        raise ToolError(f"There is no outline for files like {name}. Read it without one.")
    if len(text) > MAX_CHARACTERS:
        raise ToolError(f"{name} is too large to outline. Use Grep.")
    if grammar.package == "python":
        try:
            return list(_python_symbols(parse_python(text), 0))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            if not find_spec("tree_sitter_python"):  # which reads on past an error
                raise ToolError(f"{name} does not parse: {error}. Read it as text.") from None
    return list(_parsed_symbols(text.encode("utf-8", "replace"), grammar, name))


def _python_symbols(parent: ast.AST, depth: int) -> Iterator[Symbol]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            head = copy(node)
            head.body, head.decorator_list = [], []
            marks = [f"@{ast.unparse(mark).partition('(')[0]}" for mark in node.decorator_list]
            signature = " ".join([*marks, ast.unparse(head).removesuffix(":")])
            end = node.end_lineno or node.lineno
            yield Symbol(node.lineno, end, depth, one_line(signature, _MOST_CHARACTERS))
            yield from _python_symbols(node, depth + 1)
        elif not isinstance(node, ast.expr):
            yield from _python_symbols(node, depth)


def _parsed_symbols(source: bytes, grammar: Grammar, name: str) -> Iterator[Symbol]:
    purpose = f"An outline of {name}"
    library = require("tree_sitter", "outline", purpose)
    package = require(f"tree_sitter_{grammar.package}", "outline", purpose)
    if not (root := syntax_tree(source, library.Language(getattr(package, grammar.entry)()))):
        raise ToolError(f"{name} has too many syntax errors to outline. Read it as text.")
    waiting = [(root, 0)]
    while waiting:
        node, depth = waiting.pop()
        if (end := _signature_end(node, grammar)) is not None:
            words = source[node.start_byte : end].decode("utf-8", "replace")
            signature = one_line(words, _MOST_CHARACTERS).removesuffix("=>").rstrip(" :;={")
            last = node.end_point[0] + (node.end_point[1] > 0)
            yield Symbol(node.start_point[0] + 1, last, depth, signature)
            depth += 1
        waiting += [(child, depth) for child in reversed(node.named_children)]


def _signature_end(node: Any, grammar: Grammar) -> int | None:
    """None if the node defines nothing that belongs in an outline."""
    if node.type in grammar.bindings:
        value = node.child_by_field_name("value") or node.child_by_field_name("right")
        return _body_start(value) if value and value.type in _FUNCTION_VALUES else None
    if node.type in grammar.prototypes:
        while (inner := _declarator(node)) and inner.type != "function_declarator":
            node = inner
        return int(inner.end_byte) if inner else None
    if node.type.endswith("_specifier") and not node.child_by_field_name("body"):
        return None  # C's `struct point p` uses the type, and does not define it
    return _body_start(node) if node.type in grammar.definitions else None


def _declarator(node: Any) -> Any:
    if node.type == "reference_declarator":  # the one kind that does not name its child
        return node.named_children[-1]
    return node.child_by_field_name("declarator")


def _body_start(node: Any) -> int:
    body = node.child_by_field_name("body") or next(
        (child for child in node.children if child.type.endswith(("_body", "accessor_list"))), None
    )
    if body:  # a comment before the body is a child too
        kept = [c for c in node.children if c.end_byte <= body.start_byte and not c.is_extra]
        return int(kept[-1].end_byte if kept else body.start_byte)
    if node.type.endswith(("_declaration", "_signature", "_signature_item", "_elem")):
        return int(node.end_byte)
    return int(node.start_byte + len(node.text.partition(b"\n")[0]))
