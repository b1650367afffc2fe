"""The decorators, and the types that they give. Each takes a function or a method, plain or async."""

# A type checker takes the first overload that fits, and that is the one which is meant.
# mypy: disable-error-code="overload-overlap"

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, Protocol, TypeVar, overload

from ._context import Context
from ._functions import AsyncStep, BaseStep, Step
from ._host import Host
from ._options import RequiredStepOptions, RequiredWorkflowOptions
from ._run import AsyncRun, Run
from ._runtime import Work, is_async

if TYPE_CHECKING:
    from typing_extensions import Unpack

P = ParamSpec("P")
T = TypeVar("T")


class StepDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[Concatenate[Context, P], Work[T]], /) -> AsyncStep[P, T]: ...
    @overload
    def __call__(self, function: Callable[Concatenate[Context, P], T], /) -> Step[P, T]: ...
    @overload
    def __call__(self, function: Callable[Concatenate[Any, Context, P], Work[T]], /) -> AsyncStep[P, T]: ...
    @overload
    def __call__(self, function: Callable[Concatenate[Any, Context, P], T], /) -> Step[P, T]: ...


class OptionalStepDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[Concatenate[Context, P], Work[T]], /) -> AsyncStep[P, T | None]: ...
    @overload
    def __call__(self, function: Callable[Concatenate[Context, P], T], /) -> Step[P, T | None]: ...
    @overload
    def __call__(
        self, function: Callable[Concatenate[Any, Context, P], Work[T]], /
    ) -> AsyncStep[P, T | None]: ...
    @overload
    def __call__(self, function: Callable[Concatenate[Any, Context, P], T], /) -> Step[P, T | None]: ...


class WorkflowDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[Concatenate[AsyncRun, P], Work[T]], /) -> AsyncStep[P, T]: ...
    @overload
    def __call__(self, function: Callable[Concatenate[Run, P], T], /) -> Step[P, T]: ...
    @overload
    def __call__(self, function: Callable[Concatenate[Any, AsyncRun, P], Work[T]], /) -> AsyncStep[P, T]: ...
    @overload
    def __call__(self, function: Callable[Concatenate[Any, Run, P], T], /) -> Step[P, T]: ...


class OptionalWorkflowDecorator(Protocol):
    @overload
    def __call__(
        self, function: Callable[Concatenate[AsyncRun, P], Work[T]], /
    ) -> AsyncStep[P, T | None]: ...
    @overload
    def __call__(self, function: Callable[Concatenate[Run, P], T], /) -> Step[P, T | None]: ...
    @overload
    def __call__(
        self, function: Callable[Concatenate[Any, AsyncRun, P], Work[T]], /
    ) -> AsyncStep[P, T | None]: ...
    @overload
    def __call__(self, function: Callable[Concatenate[Any, Run, P], T], /) -> Step[P, T | None]: ...


class Decorators:
    _host: Host[BaseStep]

    @overload
    def step(self, function: Callable[Concatenate[Context, P], Work[T]], /) -> AsyncStep[P, T]: ...
    @overload
    def step(self, function: Callable[Concatenate[Context, P], T], /) -> Step[P, T]: ...
    @overload
    def step(self, function: Callable[Concatenate[Any, Context, P], Work[T]], /) -> AsyncStep[P, T]: ...
    @overload
    def step(self, function: Callable[Concatenate[Any, Context, P], T], /) -> Step[P, T]: ...
    @overload
    def step(
        self, /, *, optional: Literal[False] = False, **options: Unpack[RequiredStepOptions]
    ) -> StepDecorator: ...
    @overload
    def step(self, /, *, optional: bool, **options: Unpack[RequiredStepOptions]) -> OptionalStepDecorator: ...
    def step(self, function: Any = None, /, **options: Any) -> Any:
        """Makes a step of a function whose first argument is a `Context`."""
        return self._decorate(function, False, options)

    @overload
    def workflow(self, function: Callable[Concatenate[AsyncRun, P], Work[T]], /) -> AsyncStep[P, T]: ...
    @overload
    def workflow(self, function: Callable[Concatenate[Run, P], T], /) -> Step[P, T]: ...
    @overload
    def workflow(self, function: Callable[Concatenate[Any, AsyncRun, P], Work[T]], /) -> AsyncStep[P, T]: ...
    @overload
    def workflow(self, function: Callable[Concatenate[Any, Run, P], T], /) -> Step[P, T]: ...
    @overload
    def workflow(
        self, /, *, optional: Literal[False] = False, **options: Unpack[RequiredWorkflowOptions]
    ) -> WorkflowDecorator: ...
    @overload
    def workflow(
        self, /, *, optional: bool, **options: Unpack[RequiredWorkflowOptions]
    ) -> OptionalWorkflowDecorator: ...
    def workflow(self, function: Any = None, /, **options: Any) -> Any:
        """Makes a workflow of a function whose first argument is a `Run`, or if async an `AsyncRun`.

        It is called from the top each time that the run can go on, so keep all effects inside steps.
        """
        return self._decorate(function, True, options)

    def _decorate(self, function: Any, workflow: bool, options: Any) -> Any:
        if function is None:
            return lambda function: self._decorate(function, workflow, options)
        if isinstance(function, (staticmethod, classmethod)):
            return type(function)(self._decorate(function.__func__, workflow, options))
        step: BaseStep = (AsyncStep if is_async(function) else Step)(self._host, function, workflow, options)
        if not step._is_a_method:
            self._host.define(step)
        return step
