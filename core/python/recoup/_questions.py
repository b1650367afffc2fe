"""A question's fields, from the class of its answer."""

import json
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ._errors import Invalid

T = TypeVar("T")


@dataclass(frozen=True)
class Answer(Generic[T]):
    """What a person filled in, who they are, and their note."""

    answer: T
    by: str
    note: str | None


class Form(Generic[T]):
    def __init__(self, returns: type[T]) -> None:
        # pydantic takes longer to import than all of recoup, and few programs ask questions.
        from pydantic import TypeAdapter

        self._adapter = TypeAdapter(returns)
        schema = self._adapter.json_schema()
        checks = getattr(returns, "__pydantic_decorators__", None)
        if checks and (checks.field_validators or checks.model_validators):
            why = "an answer is checked where it is given, so use constraints such as Field(gt=0)"
            raise Invalid(f"{returns.__name__} has validators; {why}")
        if "properties" not in schema:
            raise Invalid(f"a question returns a model, a dataclass or a TypedDict, and not {returns!r}")
        fields = {name: flat(field, schema.get("$defs", {})) for name, field in schema["properties"].items()}
        self.schema = json.dumps({"properties": fields, "required": schema.get("required", [])})

    def read(self, result: dict[str, Any]) -> Answer[T]:
        return Answer(self._adapter.validate_json(json.dumps(result["answer"])), result["by"], result["note"])


def flat(field: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Of several types, as with `X | None` or `Decimal`, a person gives the first."""
    if "anyOf" in field:
        field = flat(field["anyOf"][0], definitions) | field
    if "$ref" in field:
        field = definitions[field["$ref"].rpartition("/")[2]] | field
    if "const" in field:
        field = field | {"enum": [field["const"]]}
    return {
        key: value
        for key, value in field.items()
        if key not in ("anyOf", "$ref", "const", "title", "examples")
    }
