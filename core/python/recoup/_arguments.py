"""What a step is called with, spelt alike in every process so that the rules can compare it."""

import dataclasses
import hashlib
import hmac
import json
import math
from collections import deque
from collections.abc import Collection, Mapping
from datetime import date, time, timedelta
from enum import Enum
from inspect import Parameter, Signature
from numbers import Number
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from ._errors import DataGap, Invalid
from ._native import Handle
from ._values import Annotations
from ._wire import as_text, tell

# An argument's name, as much of it as can be compared, as JSON, and whether that is all of it.
Declared = tuple[str, str | None, bool]

_OPAQUE = "<not compared>"
_SORTED = json.JSONEncoder(sort_keys=True)
_AS_TEXT = (Number, Enum, date, time, timedelta, UUID, PurePath, range)


def check_ignored(step: str, signature: Signature, ignore: Collection[str]) -> None:
    """A misspelt name must not pass. Only `**kwargs` could bring any."""
    parameters = list(signature.parameters.values())[1:]
    takes_any = any(each.kind is Parameter.VAR_KEYWORD for each in parameters)
    for name in ignore:
        if not isinstance(name, str) or not (takes_any or any(each.name == name for each in parameters)):
            raise Invalid(f"{step} has no argument {name!r} to ignore")


def declare(signature: Signature, bound: Mapping[str, Any], ignore: Collection[str]) -> list[Declared]:
    """A call, by the names of its arguments. One that has its default value is left out."""
    named: list[Declared] = []
    for name, value in bound.items():
        parameter = signature.parameters[name]
        if value is parameter.default or name in ignore:
            continue
        if parameter.kind is Parameter.VAR_KEYWORD:
            for key, item in value.items():
                if key not in ignore:
                    # A keyword may be spelt like a parameter that takes no keyword.
                    named.append((f"{name}.{key}" if key in signature.parameters else key, *spell(item)))
            continue
        spelt = spell(value)
        if parameter.default is Parameter.empty or not spelt[1] or spelt != spell(parameter.default):
            named.append((name, *spelt))
    return named


def tag(step: str, arguments: list[Declared], salt: str) -> str:
    """What tells one call of a step that has `many` from another. An export gives no argument away by it."""
    for name, _, is_whole in arguments:
        if not is_whole:
            why = "name it in `ignore`, if it does not tell one call from another"
            raise Invalid(f"{step} has `many`, and its argument {name} cannot be compared; {why}")
    return hmac.digest(salt.encode(), json.dumps(sorted(arguments)).encode(), "sha256")[:6].hex()


def variable(name: str) -> str:
    """The form in which the names of provided values are compared."""
    return name.upper().replace("-", "_").replace(".", "_")


def with_provided(
    signature: Signature,
    annotations: Annotations,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    provided: Mapping[str, str],
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A call, with each value that a person has provided in place of the argument of its name."""
    call = signature.bind(None, *args, **kwargs)
    call.apply_defaults()
    texts = {variable(name): text for name, text in provided.items()}
    for name, parameter in list(signature.parameters.items())[1:]:
        if variable(name) in texts and parameter.kind not in (
            Parameter.VAR_KEYWORD,
            Parameter.VAR_POSITIONAL,
        ):
            try:
                call.arguments[name] = annotations.convert(name, texts[variable(name)], call.arguments[name])
            except Invalid as error:
                raise DataGap(str(error), missing=[name], committed=False) from None
    return call.args[1:], call.kwargs


def hide(task: Handle, bound: Mapping[str, Any]) -> None:
    """Only a run's arguments are its inputs, and a secret may have reached a step another way."""
    for name, value in bound.items():
        if text := value if isinstance(value, str) else spell(value)[0]:
            tell(task, "hide", [name, as_text(text)])


def afresh(value: Any) -> Any:
    """A copy of the plain containers in a value, so that no attempt sees what an earlier one did to them."""
    if type(value) is dict:
        return {key: afresh(item) for key, item in value.items()}
    return type(value)(map(afresh, value)) if type(value) in (list, tuple, set) else value


def spell(value: object) -> tuple[str | None, bool]:
    """As much of a value as can be compared, as JSON, and whether that is all of it."""
    opaque: list[object] = []
    try:
        plain = _plain(value, opaque)
        return None if plain is _OPAQUE else _SORTED.encode(plain), not opaque
    except Exception:
        # It holds itself, say, or a field that was never set. The step may still have a use for it.
        return None, False


def _plain(value: Any, opaque: list[object]) -> object:
    if value is None or isinstance(value, (str, int)) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, dict):
        return {_text(_plain(key, opaque)): _plain(item, opaque) for key, item in value.items()}
    if (names := _fields(value)) is not None:
        return {"class": type(value).__name__} | {
            name: _plain(getattr(value, name), opaque) for name in names
        }
    if isinstance(value, (list, tuple, deque)):
        return [_plain(item, opaque) for item in value]
    if isinstance(value, (set, frozenset)):
        return sorted((_plain(item, opaque) for item in value), key=json.dumps)
    if isinstance(value, (bytes, bytearray)):
        return f"{len(value)} bytes, SHA-256 {hashlib.sha256(value).hexdigest()}"
    if isinstance(value, _AS_TEXT):
        return str(value)
    opaque.append(value)
    return _OPAQUE


def _text(key: object) -> str:
    return key if isinstance(key, str) else json.dumps(key)


def _fields(value: object) -> Collection[str] | None:
    """The fields of a dataclass, a named tuple, a namespace or a Pydantic model."""
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind) if field.compare]
    if isinstance(value, SimpleNamespace):
        return vars(value)
    names = getattr(kind, "_fields" if isinstance(value, tuple) else "model_fields", None)
    return names if isinstance(names, (tuple, dict)) else None
