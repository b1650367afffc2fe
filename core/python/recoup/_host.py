"""A ledger as this process has it open, and the functions that were defined on it."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Protocol, TypeVar
from weakref import WeakValueDictionary

from ._errors import Invalid
from ._native import Handle
from ._process import PerProcess, native
from ._values import Codec
from ._wire import result

Place = str | os.PathLike[str] | None


class Defined(Protocol):
    __name__: str
    function: Callable[..., Any]
    _workflow: bool


F = TypeVar("F", bound=Defined)


@dataclass(frozen=True)
class Compensator:
    undo: Callable[..., object]
    codec: Callable[[], Codec]


class Host(Generic[F]):
    # While a test has a rig, that stands in for every ledger.
    rigged: ClassVar[Handle | None] = None

    def __init__(self, place: Place) -> None:
        self.open_at(place)
        # They are kept by name because a resumed run never reaches an earlier generation's steps.
        self.compensators: dict[str, Compensator] = {}
        # What a worker may be asked for, by name and then by where each is written. A workflow may define
        # steps on each pass, so those are kept only for as long as something else has them.
        self._workflows: dict[str, dict[object, F]] = {}
        self._steps: WeakValueDictionary[tuple[str, object], F] = WeakValueDictionary()

    def open_at(self, place: Place) -> None:
        # A forked child opens it again, and may be in another folder by then.
        if place and ":" not in os.fspath(place) and "=" not in os.fspath(place):
            place = os.path.join(os.getcwd(), place)
        self._handle: PerProcess[Handle] = PerProcess(
            lambda: result(native(for_a_ledger=True).Handle.open(place))
        )

    @property
    def ledger(self) -> Handle:
        return Host.rigged or self._handle.get()

    def define(self, step: F) -> None:
        if step._workflow:
            self._workflows.setdefault(step.__name__, {})[_home(step.function)] = step
        else:
            self._steps[step.__name__, _home(step.function)] = step

    def find(self, name: str) -> F | None:
        """The function whose runs are recorded under this name. A workflow comes before a step."""
        found = list(self._workflows.get(name, {}).values())
        found = found or [step for (known, _), step in list(self._steps.items()) if known == name]
        if len(found) > 1:
            raise Invalid(f"two functions are named {name}, and a worker could not tell their runs apart")
        return found[0] if found else None

    def register(self, name: str, compensator: Compensator) -> None:
        undo, known = compensator.undo, self.compensators.get(name, compensator).undo
        reloaded = inspect.isfunction(undo) and inspect.isfunction(known) and _home(undo) == _home(known)
        if known != undo and not (reloaded and "<" not in undo.__qualname__):
            raise Invalid(
                f"two steps named {name} have different compensators; give one another `name`, "
                "or if they are one step, define its compensator at the top of a module"
            )
        self.compensators[name] = compensator


def _home(function: Callable[..., object]) -> tuple[str, str]:
    return getattr(function, "__module__", ""), getattr(function, "__qualname__", type(function).__qualname__)
