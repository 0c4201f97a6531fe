"""`@tool`: a tool from a typed function."""

import inspect
from collections.abc import Callable
from functools import partial, update_wrapper
from types import MethodType
from typing import Any, Generic, ParamSpec, TypeVar, get_type_hints, overload

from hintloop.errors import ConfigError, ToolError
from hintloop.messages import Json
from hintloop.tools.base import BaseTool
from hintloop.tools.validation import checked_schema

P = ParamSpec("P")
R = TypeVar("R")


class FunctionTool(Generic[P, R]):
    """Pass it in `tools=`. It can still be called as the plain function."""

    def __init__(
        self,
        function: Callable[P, R],
        name: str | None = None,
        description: str | None = None,
        read_only: bool = False,
    ) -> None:
        from docstring_parser import parse

        # A partial function has no name, docstring or types of its own.
        self._source = function.func if isinstance(function, partial) else function
        update_wrapper(self, self._source, updated=())
        self.function = function
        self.name = name or str(getattr(self._source, "__name__", ""))
        self.read_only = read_only
        doc = parse(inspect.getdoc(self._source) or "")
        self._context: list[str] = []
        self._inputs, inputs = self._model({p.arg_name: p.description for p in doc.params})
        description = description or (doc.description or "").strip() or self.name
        self.schema = checked_schema(
            {"name": self.name, "description": description, "input_schema": inputs}
        )

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "FunctionTool[..., R]":
        """On a method, `self` is bound and is not an input."""
        if instance is None:
            return self
        method = MethodType(self.function, instance)
        return FunctionTool(method, self.name, self.schema["description"], self.read_only)

    def _model(self, described: dict[str, str | None]) -> tuple[Any, Json]:
        from pydantic import ConfigDict, Field, PydanticUserError, create_model

        fields: Json = {}
        try:
            hints = get_type_hints(self._source, include_extras=True)
            fixed = self.function.keywords if isinstance(self.function, partial) else {}
            for name, parameter in inspect.signature(self.function).parameters.items():
                if name in fixed:  # the model must neither see nor change it
                    continue
                if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                    raise ConfigError(f"{self.name} must take named parameters, not {parameter}.")
                if hints.get(name) is BaseTool:
                    self._context.append(name)
                    continue
                default = ... if parameter.default is parameter.empty else parameter.default
                about: Json = {"description": described[name]} if described.get(name) else {}
                # Aliases let a parameter have a name that pydantic keeps for itself.
                field = Field(default, alias=name, **about)
                fields[f"p{len(fields)}"] = (hints.get(name, Any), field)
            model = create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)
            inputs = model.model_json_schema()
        except (NameError, TypeError, PydanticUserError) as error:
            cause = str(error).splitlines()[0]
            raise ConfigError(f"The types of {self.name} give no schema: {cause}") from None
        for part in (inputs, *inputs["properties"].values()):
            part.pop("title", None)
        return model, inputs

    def _arguments(self, running: BaseTool, params: Json) -> Json:
        from pydantic import ValidationError

        try:
            values = self._inputs.model_validate(params)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}." for e in error.errors())
            raise ToolError(f"Invalid input for {self.name}. {' '.join(faults)}") from None
        fields = self._inputs.model_fields
        given = {fields[key].alias: getattr(values, key) for key in values.model_fields_set}
        return given | dict.fromkeys(self._context, running)

    def as_class(self) -> type[BaseTool]:
        function: Callable[..., Any] = self.function

        def run(running: BaseTool, params: Json) -> Any:
            return function(**self._arguments(running, params))

        members = {"name": self.name, "read_only": self.read_only, "_execute_impl": run}
        return type(self.name, (BaseTool,), members)


@overload
def tool(function: Callable[P, R], /) -> FunctionTool[P, R]: ...
@overload
def tool(
    *, name: str | None = None, description: str | None = None, read_only: bool = False
) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    read_only: bool = False,
) -> Any:
    """Makes a tool of a function, sync or async, from its signature and docstring.

    A parameter annotated `BaseTool` is not an input. It gets the running tool, for `state`,
    `workspace`, `progress` and `cancelled`.
    """
    make = partial(FunctionTool, name=name, description=description, read_only=read_only)
    return make if function is None else make(function)
