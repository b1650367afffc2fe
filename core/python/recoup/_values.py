"""Values as their annotations say: stored as JSON, and read back as the same type on every pass."""

import dataclasses
import inspect
import json
import sys
import types
import typing
from collections import abc
from collections.abc import Callable
from typing import Annotated, Any, Literal, Optional, TypeVar, Union, get_args, get_origin

from ._errors import Invalid
from ._wire import COMPACT, store

_SCALARS = (Any, object, str, int, float, bool, None, type(None), typing.NoReturn, inspect.Parameter.empty)
_LISTS = (list, abc.Sequence, abc.MutableSequence, abc.Iterable, abc.Collection, Union, types.UnionType)
_MAPS = (dict, abc.Mapping, abc.MutableMapping)


class Codec:
    """For what JSON holds as it is, and for what has no annotation."""

    def dump(self, what: str, value: object, encoder: json.JSONEncoder = COMPACT) -> str:
        return store(what, value, encoder)

    def load(self, what: str, data: Any) -> Any:
        return data


PLAIN = Codec()


class Typed(Codec):
    def __init__(self, hint: Any) -> None:
        self._adapter = _adapter(hint)
        # Whatever has no schema would not read back, and a secret would read back as stars.
        for mode in ("validation", "serialization"):
            if '"writeOnly": true' in json.dumps(self._adapter.json_schema(mode=mode), default=str):
                raise TypeError("it holds a secret, which pydantic does not write")

    def dump(self, what: str, value: object, encoder: json.JSONEncoder = COMPACT) -> str:
        try:
            value = self._adapter.validate_python(value)
            text: bytes = self._adapter.dump_json(value, by_alias=True, round_trip=True, warnings=False)
            if not _is_same(value, self._adapter.validate_json(text)):
                raise ValueError("it would read back as another value")
        except (TypeError, ValueError) as error:
            raise Invalid(f"{what} cannot be stored as its annotation says: {_brief(error)}") from None
        return text.decode()

    def load(self, what: str, data: Any) -> Any:
        try:
            return self._adapter.validate_json(json.dumps(data))
        except ValueError as error:
            raise Invalid(f"{what} on record does not fit its annotation: {_brief(error)}") from None


def _is_same(value: Any, read: Any) -> bool:
    """As `==`, but a subclass is its base, a tuple is a list, and private attributes do not count."""
    names = getattr(type(read), "model_fields", None)
    if names is None and dataclasses.is_dataclass(read):
        names = [field.name for field in dataclasses.fields(read)]
    if names is not None:
        return isinstance(value, type(read)) and all(
            _is_same(getattr(value, it), getattr(read, it)) for it in names
        )
    if isinstance(value, (list, tuple)) and isinstance(read, (list, tuple)):
        return len(value) == len(read) and all(map(_is_same, value, read))
    if isinstance(value, dict) and isinstance(read, dict):
        return value.keys() == read.keys() and all(_is_same(it, read[key]) for key, it in value.items())
    return bool(value == read or (value != value and read != read))


def _adapter(hint: Any) -> Any:
    # pydantic takes longer to import than all of recoup, and plain values do without it.
    from pydantic import ConfigDict, TypeAdapter

    config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="strings")
    # A gap is None, whatever its step returns.
    return TypeAdapter(Optional[hint], config=config)  # noqa: UP045 (Not every annotation has `|`.)


def _brief(error: Exception) -> str:
    """pydantic's own text quotes the value, which may be a secret."""
    if not hasattr(error, "errors"):
        return str(error).splitlines()[0]
    return "; ".join(" ".join([*map(str, it["loc"]), it["msg"]]) for it in error.errors())


def _is_plain(hint: Any, seen: tuple[object, ...] = ()) -> bool:
    if any(hint is known for known in (*_SCALARS, *seen)) or isinstance(
        hint, (TypeVar, str, typing.ForwardRef)
    ):
        return True
    origin, parts = get_origin(hint) or hint, get_args(hint)
    if origin is Literal:
        return all(type(part) in (str, int, bool, type(None)) for part in parts)
    if origin is Annotated or getattr(origin, "_name", "") in ("Required", "NotRequired", "ReadOnly"):
        parts = parts[:1]
    elif hasattr(hint, "__supertype__") or type(hint).__name__ == "TypeAliasType":
        parts = (getattr(hint, "__supertype__", None) or hint.__value__,)
    elif hasattr(hint, "__required_keys__"):
        parts = tuple(typing.get_type_hints(hint).values())
    elif origin not in (*_LISTS, *_MAPS) or (origin in _MAPS and parts and parts[0] not in (str, Any)):
        return False
    return all(_is_plain(part, (*seen, hint)) for part in parts)


def _codec(hint: Any) -> Codec:
    if get_origin(hint) in (abc.Awaitable, abc.Coroutine):
        hint = get_args(hint)[-1]
    return PLAIN if _is_plain(hint) else Typed(hint)


class Annotations:
    """Those of one function. A name that is defined later is looked up again at its first call."""

    def __init__(self, function: Callable[..., Any], signature: inspect.Signature) -> None:
        self._name = getattr(function, "__name__", "")
        self._globals = getattr(inspect.unwrap(function), "__globals__", {})
        written = {name: it.annotation for name, it in signature.parameters.items()}
        self._hints = written | {"return": signature.return_annotation}
        self._codecs: dict[str, Codec] = {}
        local = _caller_locals() if "<locals>" in getattr(function, "__qualname__", "") else {}
        self._hints = {name: self._hint(name, local) for name in self._hints}
        if not isinstance(self._hints["return"], str):
            self.result(may_wait=True)

    def _hint(self, name: str, local: dict[str, Any] | None = None) -> Any:
        holder = types.SimpleNamespace(__annotations__={name: self._hints.get(name, Any)})
        try:
            return typing.get_type_hints(holder, self._globals, local, include_extras=True)[name]
        except (NameError, AttributeError, TypeError, SyntaxError):
            return self._hints[name]

    def result(self, *, may_wait: bool = False) -> Codec:
        if "return" not in self._codecs:
            hint = self._hint("return")
            try:
                self._codecs["return"] = _codec(hint)
            except (NameError, TypeError, RuntimeError) as error:
                if may_wait and (
                    isinstance(error, NameError) or getattr(error, "code", "") == "class-not-fully-defined"
                ):
                    return PLAIN
                why = f"{self._name} returns {inspect.formatannotation(hint)}, which cannot be stored"
                raise TypeError(f"{why}: {_brief(error).split('. Set')[0]}") from None
        return self._codecs["return"]

    def argument(self, name: str) -> Codec:
        """Only a run's arguments are stored, so a parameter may have any type."""
        if name not in self._codecs:
            try:
                self._codecs[name] = _codec(self._hint(name))
            except (NameError, TypeError, RuntimeError):
                self._codecs[name] = PLAIN
        return self._codecs[name]

    def convert(self, name: str, text: str, given: object) -> object:
        """What a person typed, as a parameter's type or, if it has none, as that of the value `given`."""
        hint = self._hint(name)
        if isinstance(hint, str) or hint in (Any, inspect.Parameter.empty):
            hint = str if given is None or given is inspect.Parameter.empty else type(given)
        try:
            adapter = _adapter(hint)
            try:
                return adapter.validate_python(text)
            except ValueError:
                return adapter.validate_json(text)
        except (TypeError, ValueError, RuntimeError):
            raise Invalid(
                f"the value provided for {name} is not a {inspect.formatannotation(hint)}"
            ) from None


def _caller_locals() -> dict[str, Any]:
    frame: types.FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith("recoup."):
        frame = frame.f_back
    return dict(frame.f_locals) if frame else {}


def _spell(value: Any) -> object:
    from pydantic_core import to_jsonable_python

    # A set's order differs from process to process, and an approval would then be asked again.
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=LOOSE.encode)
    if hasattr(value, "model_dump"):
        return value.model_dump(by_alias=True)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return to_jsonable_python(value, bytes_mode="base64")


LOOSE = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_spell)
"""For values with no annotation to read them back by: what an approval shows, a response and a message."""
