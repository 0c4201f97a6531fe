"""`@tool`: a tool from a typed function."""

import inspect
from collections.abc import Callable
from functools import update_wrapper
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

        update_wrapper(self, function)
        self.function = function
        self.name = name or str(getattr(function, "__name__", ""))
        self.read_only = read_only
        doc = parse(inspect.getdoc(function) or "")
        self._context: list[str] = []
        self._inputs, inputs = self._model({p.arg_name: p.description for p in doc.params})
        description = description or (doc.description or "").strip() or self.name
        self.schema = checked_schema(
            {"name": self.name, "description": description, "input_schema": inputs}
        )

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def _model(self, described: dict[str, str | None]) -> tuple[Any, Json]:
        from pydantic import ConfigDict, Field, PydanticUserError, create_model

        fields: Json = {}
        try:
            hints = get_type_hints(self.function, include_extras=True)
            for name, parameter in inspect.signature(self.function).parameters.items():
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
        except (NameError, PydanticUserError) as error:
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
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Makes a tool of a function, sync or async, from its signature and docstring.

    A parameter annotated `BaseTool` is not an input. It gets the running tool, for `state`,
    `workspace`, `progress` and `cancelled`.
    """
    if function is None:
        return lambda function: FunctionTool(function, **options)
    return FunctionTool(function, **options)
