"""Values and arguments, as the ledger stores them."""

import json
from collections.abc import Mapping
from typing import Any

from ._errors import Invalid

# The input that says which function a run belongs to, and which of its arguments are JSON.
CALL = "recoup.call"
_JSON = ": json"

_plain = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))
_spaced = json.JSONEncoder(ensure_ascii=False, allow_nan=False)


def store(what: str, value: object, encoder: json.JSONEncoder = _plain) -> str:
    """A value as JSON. One that would read back as something else is refused now, not on resuming."""
    try:
        text = encoder.encode(value)
        _check_keys(value)
        if not text.isascii():
            text.encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise Invalid(f"{what} cannot be stored as JSON: {error}") from None
    return text


def _check_keys(value: object) -> None:
    if isinstance(value, dict):
        for key, item in value.items():
            if not isinstance(key, str):
                raise TypeError(f"a key of type {type(key).__name__} would read back as a str")
            _check_keys(item)
    elif isinstance(value, (list, tuple)):
        for item in value:
            _check_keys(item)


def inputs_of(function: str, arguments: Mapping[str, object]) -> dict[str, str]:
    """A call as a run's inputs. Two calls have the same inputs only if they are the same call."""
    inputs, names = {}, []
    for name, value in sorted(arguments.items()):
        text = store(f"the argument {name}", value, _spaced)
        inputs[name] = value if isinstance(value, str) else text
        names.append(name if isinstance(value, str) else name + _JSON)
    return {**inputs, CALL: f"{function}({', '.join(names)})"}


def function_of(inputs: Mapping[str, str]) -> str:
    return inputs.get(CALL, "").partition("(")[0]


def arguments_of(inputs: Mapping[str, str]) -> dict[str, Any]:
    names = inputs[CALL].partition("(")[2].removesuffix(")").split(", ")
    return {name: json.loads(text) if name + _JSON in names else text for name, text in given(inputs).items()}


def same_arguments(one: Mapping[str, str], other: Mapping[str, str]) -> bool:
    """Whether two calls' arguments differ at most in the order of their dicts."""
    return json.dumps(arguments_of(one), sort_keys=True) == json.dumps(arguments_of(other), sort_keys=True)


def afresh(value: Any) -> Any:
    """A copy of the plain containers in a value, so that no attempt sees what an earlier one did to them."""
    if type(value) is dict:
        return {key: afresh(item) for key, item in value.items()}
    return type(value)(map(afresh, value)) if type(value) in (list, tuple, set) else value


def given(inputs: Mapping[str, str]) -> dict[str, str]:
    """The inputs that the host and people gave."""
    return {name: text for name, text in inputs.items() if name != CALL}
