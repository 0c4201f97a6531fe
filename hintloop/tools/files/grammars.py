"""For each language, its tree-sitter package and the nodes that belong in an outline."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Grammar:
    package: str
    definitions: frozenset[str]
    bindings: frozenset[str] = frozenset()  # count if their value is a function or a class
    prototypes: frozenset[str] = frozenset()  # count if they declare a function
    entry: str = "language"


def _nodes(plain: str = "", **by_ending: str) -> frozenset[str]:
    """`_nodes("a", item="b c")` is a, b_item and c_item."""
    ended = (f"{name}_{ending}" for ending, names in by_ending.items() for name in names.split())
    return frozenset([*plain.split(), *ended])


_SCRIPT = Grammar(
    "javascript",
    _nodes(
        "method_definition internal_module",
        declaration="function generator_function class abstract_class interface enum type_alias",
        signature="function method abstract_method",
    ),
    bindings=_nodes(
        "variable_declarator field_definition public_field_definition pair "
        "assignment_expression export_statement"
    ),
)
_TYPESCRIPT = replace(_SCRIPT, package="typescript", entry="language_typescript")
_C = Grammar(
    "c",
    _nodes(definition="function namespace", specifier="struct union enum class"),
    prototypes=_nodes("declaration field_declaration"),
)
_TYPES = "class interface enum"

_BY_SUFFIXES = {
    "py pyi pyw": Grammar("python", _nodes(definition="function class")),
    "js jsx mjs cjs": _SCRIPT,
    "ts mts cts": _TYPESCRIPT,
    "tsx": replace(_TYPESCRIPT, entry="language_tsx"),
    "go": Grammar("go", _nodes("type_spec type_alias method_elem", declaration="function method")),
    "rs": Grammar(
        "rust",
        _nodes(
            "macro_definition",
            item="function function_signature struct enum union trait impl mod type",
        ),
    ),
    "java": Grammar(
        "java", _nodes(declaration=f"{_TYPES} record annotation_type method constructor")
    ),
    "kt kts": Grammar("kotlin", _nodes("companion_object", declaration="class object function")),
    "cs": Grammar(
        "c_sharp",
        _nodes(declaration=f"{_TYPES} namespace struct record method constructor property"),
    ),
    "c": _C,
    "h cc cpp cxx hh hpp hxx": replace(_C, package="cpp"),
    "rb": Grammar("ruby", _nodes("class module method singleton_method singleton_class")),
    "php": Grammar(
        "php",
        _nodes("function_definition", declaration=f"{_TYPES} trait method"),
        entry="language_php",
    ),
    "swift": Grammar("swift", _nodes(declaration="class protocol function protocol_function init")),
    "sh bash": Grammar("bash", _nodes("function_definition")),
}
GRAMMARS = {
    f".{suffix}": grammar
    for suffixes, grammar in _BY_SUFFIXES.items()
    for suffix in suffixes.split()
}
