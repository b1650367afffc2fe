"""Requests, messages and values, as the native module reads and writes them."""

import dataclasses
import json
import os
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

from . import _errors
from ._errors import Invalid
from ._native import Handle
from ._records import Gate, WaitsFor

T = TypeVar("T")
Message = tuple[str, str, Handle | None]


def _spell(option: object) -> object:
    if isinstance(option, timedelta):
        return f"{option // timedelta(milliseconds=1)}ms"
    if isinstance(option, os.PathLike):
        return os.fspath(option)
    if isinstance(option, (set, frozenset)):
        return list(option)
    if dataclasses.is_dataclass(option):
        return vars(option)
    raise ValueError(f"{option!r} is not a value for an option")


_BUILT_IN = {"Forked": RuntimeError, "Timeout": TimeoutError}
_hints = cache(get_type_hints)
_options = json.JSONEncoder(default=_spell, allow_nan=False)
COMPACT = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))
SPACED = json.JSONEncoder(ensure_ascii=False, allow_nan=False)


def request(kind: str, body: object = None) -> str:
    try:
        return f'{{"{kind}":{"null" if body is None else _options.encode(body)}}}'
    except ValueError as error:
        raise Invalid(str(error)) from None


def result(message: Message) -> Any:
    """The handle or the value that a message brings. An error is raised."""
    kind, body, handle = message
    if kind != "error":
        return handle or json.loads(body)
    name, text, facts = json.loads(body).values()
    error = (_BUILT_IN.get(name) or getattr(_errors, name))(text)
    if name == "Waiting":
        facts = {
            "gates": read(list[Gate], facts["gates"]),
            "waits_for": read(list[WaitsFor], facts["waits_for"]),
        }
    vars(error).update(facts)
    raise error


def read(shape: type[T], data: Any) -> T:
    """Parsed JSON as a record, or as a list of them."""
    if dataclasses.is_dataclass(shape):
        hints = _hints(shape)
        data = shape(**{name: read(hints[name], data[name]) for name in hints if name in data})
    elif get_origin(shape) is list:
        data = [read(get_args(shape)[0], item) for item in data]
    elif data is not None and type(None) in get_args(shape):
        data = read(get_args(shape)[0], data)
    return cast(T, data)


def tell(handle: Handle, kind: str, body: object = None, engines: Handle | None = None) -> Any:
    """Makes a request that needs no waiting."""
    return result(handle.tell(request(kind, body), engines))


def store(what: str, value: object, encoder: json.JSONEncoder = COMPACT, *, is_read_back: bool = True) -> str:
    """A value as JSON. One that would read back as something else is refused now, not on resuming."""
    try:
        text = encoder.encode(value)
        if is_read_back:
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


def as_text(value: object) -> str:
    """Anything as text that UTF-8 can hold."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(value).encode(errors="backslashreplace").decode()
