"""A host's function, decorated as a step or a workflow."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, cast, overload

from . import _arguments, _native
from ._attempts import Task
from ._drive import drive
from ._errors import Invalid, OtherInputs, having
from ._options import AnyOptions, StepOptions, WorkflowOptions, check, listed, say
from ._pace import BLOCKING, Pace, Work, blocking, finish, is_async, looping
from ._run import AsyncRun, BaseRun, Driving, Run
from ._values import CALL, afresh, arguments_of, function_of, inputs_of, same_arguments

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

P = ParamSpec("P")
T = TypeVar("T")

_LIMITS = ("attempts", "iterations", "generations", "backoff", "irreversible", "optional")


@dataclass(eq=False)
class Host:
    """A ledger, and the compensators of the steps that were defined on it."""

    ledger: _native.Ledger
    # They are kept by name because a resumed run never reaches an earlier generation's steps.
    compensators: dict[str, Callable[..., object]] = field(default_factory=dict)

    def register(self, name: str, undo: Callable[..., object]) -> None:
        known = self.compensators.get(name, undo)
        reloaded = inspect.isfunction(undo) and inspect.isfunction(known) and _home(undo) == _home(known)
        if known != undo and not (reloaded and "<" not in undo.__qualname__):
            raise Invalid(
                f"two steps named {name} have different compensators; give one another `name`, "
                "or if they are one step, define its compensator at the top of a module"
            )
        self.compensators[name] = undo


def _home(function: Callable[..., object]) -> tuple[str, str]:
    return function.__module__, function.__qualname__


class BaseStep:
    function: Callable[..., Any]
    """The function as it was written, to call or test with no ledger."""

    def __init__(self, host: Host, function: Callable[..., Any], workflow: bool, options: AnyOptions) -> None:
        self.__doc__ = function.__doc__
        self.function, self._host, self._workflow = function, host, workflow
        self._signature = inspect.signature(function)
        self._options: AnyOptions = {"name": getattr(function, "__name__", "")}
        self._compensator: str | None = None
        self._adopt(options)

    @property
    def __name__(self) -> str:
        return self._name

    def _adopt(self, options: AnyOptions) -> None:
        check(options, *((WorkflowOptions, "a workflow") if self._workflow else (StepOptions, "a step")))
        for helper in ("verify", "compensate", "on_end"):
            if (value := options.get(helper)) is not None and not callable(value):
                raise TypeError(f"{helper} takes a function, not {value!r}")
        self._options = self._options | options
        said: Mapping[str, Any] = self._options
        self._name: str = said["name"]
        self._ignore: list[str] = listed(said.get("ignore", ()))
        _arguments.check_ignored(self._name, self._signature, self._ignore)
        if "compensate" in options:
            self._compensator = self._name if said["compensate"] else None
        timeouts = [] if said.get("timeout") is None else listed(said["timeout"])
        limits = {name: said[name] for name in _LIMITS if name in said}
        self._spec = _native.Spec(
            say(workflow=self._workflow, timeouts=timeouts, compensator=self._compensator, **limits)
        )
        if undo := options.get("compensate"):
            self._host.register(self._name, undo)

    def using(self, **options: Unpack[AnyOptions]) -> Self:
        """A copy with these options changed, such as `name` in a loop or `wait` for one run."""
        other = copy.copy(self)
        other._adopt(options)
        return other

    def _check(self, pace: Pace, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Mapping[str, Any]:
        """A call that cannot work is refused before it is charged. Returns its arguments by name."""
        try:
            bound = self._signature.bind(None, *args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{self._name}: {error}") from None
        if pace is BLOCKING:
            tiers = self._options.get("tiers", ())
            helpers = [
                self._options.get("verify"),
                self._options.get("compensate"),
                self._options.get("on_end"),
                *(t.notify for t in tiers),
            ]
            if any(map(is_async, filter(None, [self.function, *helpers]))):
                raise TypeError(f"{self._name} has an async function, which a plain run cannot await")
        elif self._workflow and not is_async(self.function):
            raise TypeError(f"{self._name} is a plain workflow, which would block an async one")
        # The first is the context or the run, unless `*args` holds the others too.
        return bound if next(iter(bound.values())) else dict(list(bound.items())[1:])

    def _body(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Callable[[BaseRun], Work[Any]]:
        return lambda run: run._pace.call(self.function, (run, *afresh(args)), afresh(kwargs))

    def _as_step(self, run: BaseRun, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Work[Any]:
        if not isinstance(run, BaseRun):
            raise TypeError(
                f"call {self._name}(run, …) in a workflow, or {self._name}.run(id, …) outside one"
            )
        # The work gets what was declared, whatever the workflow does to its lists before the step starts.
        args, kwargs = afresh(args), afresh(kwargs)
        bound = self._check(run._pace, args, kwargs)
        arguments = _arguments.declare(self.function, self._signature, bound, self._ignore)

        def work() -> Work[Any]:
            step = run._scope.step(self._name, self._spec, arguments, run._driving.regenerates)
            if self._workflow:
                return run._regenerate(step, self._body(args, kwargs))
            return run._perform(step, Task(self.function, args, kwargs, self._options.get("verify")))

        return run._within(self._name, work)

    async def _as_run(self, pace: Pace, id: str, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        self._check(pace, args, kwargs)
        parameters = list(self._signature.parameters.values())[1:]
        names = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
        if len(args) > len(names) or any(each.kind is each.POSITIONAL_ONLY for each in parameters):
            raise TypeError(f"each argument of a run needs a name, so {self._name} cannot take these")
        inputs = inputs_of(self._name, {**dict(zip(names, args, strict=False)), **kwargs})
        # As they read back, so that the first pass sees what a resumed one will.
        args, kwargs = (), arguments_of(inputs)
        body = self._body(args, kwargs) if self._workflow else lambda run: self._as_step(run, args, kwargs)
        generations = getattr(self._options.get("budget"), "generations", None)
        driving = Driving(id, pace, self._host.compensators, generations is not None)
        try:
            return await drive(self._host.ledger, driving, inputs, self._options, body)
        except OtherInputs:
            # An inner run's refusal may be passing through.
            if (was := await self._recorded(pace, id, None)) == inputs:
                raise
            if was.get(CALL) != inputs[CALL]:
                raise self._foreign(id, was, inputs[CALL]) from None
            if not same_arguments(inputs, was):
                raise
        return await self._as_run(pace, id, (), arguments_of(was))

    async def _recorded(self, pace: Pace, id: str, only: str | None) -> dict[str, str]:
        return await pace.wait(self._host.ledger.inputs(id, only))

    def _foreign(self, id: str, was: Mapping[str, str], now: str) -> Exception:
        why = (
            f"{id} is a run of {was.get(CALL, 'another host')}, not of {now}; choose another id for a new run"
        )
        return having(OtherInputs(why), names=[CALL])


class AsyncStep(BaseStep, Generic[P, T]):
    """An async function as a step or a workflow."""

    @property
    def _pace(self) -> Pace:
        return looping()

    def __call__(self, run: AsyncRun, /, *args: P.args, **kwargs: P.kwargs) -> Work[T]:
        """Runs it as a step of `run` until it completes, or returns its stored value if it has."""
        return self._as_step(run, args, kwargs)

    async def run(self, id: str, /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Starts the run `id`, or resumes it, and returns its value. Raises `Waiting` at a gate.

        The arguments are recorded. The same id with others is refused.
        """
        return cast(T, await self._as_run(self._pace, id, args, kwargs))

    async def resume(self, id: str) -> T:
        """As `run`, with the arguments that were recorded."""
        inputs = await self._recorded(self._pace, id, None)
        if function_of(inputs) != self._name:
            raise self._foreign(id, inputs, self._name)
        return cast(T, await self._as_run(self._pace, id, (), arguments_of(inputs)))

    async def unfinished(self) -> list[str]:
        """The ids of its runs that have not ended, oldest first: what to resume after a restart."""
        ids = await self._pace.wait(self._host.ledger.unfinished())
        return [id for id in ids if function_of(await self._recorded(self._pace, id, CALL)) == self._name]


class Step(BaseStep, Generic[P, T]):
    """A plain function as a step or a workflow. In an async workflow, a plain step runs on a thread."""

    _pace = BLOCKING

    @overload
    def __call__(self, run: Run, /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    @overload
    def __call__(self, run: AsyncRun, /, *args: P.args, **kwargs: P.kwargs) -> Work[T]: ...
    def __call__(self, run: BaseRun, /, *args: Any, **kwargs: Any) -> Any:
        """Runs it as a step of `run` until it completes, or returns its stored value if it has."""
        work = self._as_step(run, args, kwargs)
        return finish(work) if isinstance(run, Run) else work

    if TYPE_CHECKING:

        def run(self, id: str, /, *args: P.args, **kwargs: P.kwargs) -> T: ...
        def resume(self, id: str) -> T: ...
    else:
        run = blocking(AsyncStep.run)
        resume = blocking(AsyncStep.resume)

    unfinished = blocking(AsyncStep.unfinished)
