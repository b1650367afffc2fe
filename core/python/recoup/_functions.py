"""A host's function, decorated as a step or a workflow."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, cast, overload
from weakref import WeakValueDictionary

from ._actions import call_within, judge, report_error, report_value
from ._arguments import afresh, check_ignored, declare, hide
from ._context import Context
from ._errors import Invalid
from ._handles import AsyncRunHandle, RunHandle
from ._native import Handle
from ._options import AnyOptions, StepOptions, WorkflowOptions, check
from ._run import AsyncRun, BaseRun, Run, drive
from ._runtime import BLOCKING, Interrupted, Runtime, Work, blocking, finish, is_async, looping
from ._wire import SPACED, store, tell

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

P = ParamSpec("P")
T = TypeVar("T")
# Gives a function its context or its run, ahead of its other arguments.
Caller = Callable[[object], partial[Any]]

_LIMITS = (
    "attempts",
    "iterations",
    "generations",
    "waits",
    "backoff",
    "cost",
    "pools",
    "timeout",
    "irreversible",
    "optional",
    "escalate",
)
_HELPERS = ("verify", "compensate", "on_end")
_RUN_OPTIONS = ("budget", "on_end_timeout", "wait", "jobs")


@dataclass(eq=False)
class Host:
    """A ledger, and the functions and compensators that were defined on it."""

    ledger: Handle
    # They are kept by name because a resumed run never reaches an earlier generation's steps.
    compensators: dict[str, Callable[..., object]] = field(default_factory=dict)
    # What a worker may be asked for, by name and then by where each is written. A workflow may define steps
    # on each pass, so those are kept only for as long as something else has them.
    workflows: dict[str, dict[object, BaseStep]] = field(default_factory=dict)
    steps: WeakValueDictionary[tuple[str, object], BaseStep] = field(default_factory=WeakValueDictionary)

    def define(self, step: BaseStep) -> None:
        if step._workflow:
            self.workflows.setdefault(step.__name__, {})[_home(step.function)] = step
        else:
            self.steps[step.__name__, _home(step.function)] = step

    def find(self, name: str) -> BaseStep | None:
        """The function whose runs are recorded under this name. A workflow comes before a step."""
        found = list(self.workflows.get(name, {}).values())
        found = found or [step for (known, _), step in list(self.steps.items()) if known == name]
        if len(found) > 1:
            raise Invalid(f"two functions are named {name}, and a worker could not tell their runs apart")
        return found[0] if found else None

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
    return getattr(function, "__module__", ""), getattr(function, "__qualname__", type(function).__qualname__)


class BaseStep:
    function: Callable[..., Any]
    """The function as it was written, to call or test with no ledger."""

    def __init__(self, host: Host, function: Callable[..., Any], workflow: bool, options: AnyOptions) -> None:
        self.__doc__ = function.__doc__
        self.function = function
        self._host = host
        self._workflow = workflow
        self._signature = inspect.signature(function)
        self._options: AnyOptions = {"name": getattr(function, "__name__", "")}
        self._compensator: str | None = None
        self._adopt(options)
        host.define(self)

    def _adopt(self, options: AnyOptions) -> None:
        check(options, *((WorkflowOptions, "a workflow") if self._workflow else (StepOptions, "a step")))
        for helper in _HELPERS:
            if (value := options.get(helper)) is not None and not callable(value):
                raise TypeError(f"{helper} takes a function, not {value!r}")
        self._options = self._options | options
        said: Mapping[str, Any] = self._options
        self.__name__: str = said["name"]
        ignore = said.get("ignore", ())
        self._ignore = list(ignore) if isinstance(ignore, (list, tuple, set, frozenset)) else [ignore]
        check_ignored(self.__name__, self._signature, self._ignore)
        if "compensate" in options:
            self._compensator = self.__name__ if said["compensate"] else None
        self._declared = {name: said[name] for name in _LIMITS if name in said} | {
            "workflow": self._workflow,
            "compensator": self._compensator,
            "verified": bool(said.get("verify")),
        }
        # A loop renames a step for every call, and that needs no second check.
        if not options.keys().isdisjoint(_LIMITS):
            tell(self._host.ledger, "check-step", self._declared)
        if undo := options.get("compensate"):
            self._host.register(self.__name__, undo)

    def using(self, **options: Unpack[AnyOptions]) -> Self:
        """A copy with these options changed, such as `name` in a loop or `wait` for one run."""
        other = copy.copy(self)
        other._adopt(options)
        return other

    def _check(self, runtime: Runtime, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Mapping[str, Any]:
        """A call that cannot work is refused before it is charged. Returns its arguments by name."""
        try:
            bound = self._signature.bind(None, *args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{self.__name__}: {error}") from None
        if runtime is BLOCKING:
            helpers: list[object] = [self._options.get(name) for name in _HELPERS]
            helpers += [tier.notify for tier in self._options.get("tiers", ())]
            helpers += self._options.get("notifiers", {}).values()
            if any(map(is_async, filter(None, [self.function, *helpers]))):
                raise TypeError(f"{self.__name__} has an async function, which a plain run cannot await")
        elif self._workflow and not is_async(self.function):
            raise TypeError(f"{self.__name__} is a plain workflow, which would block an async one")
        # The first is the context or the run, unless `*args` holds the others too.
        return bound if next(iter(bound.values())) else dict(list(bound.items())[1:])

    def _call(self, first: object, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> partial[Any]:
        return partial(self.function, first, *afresh(args), **afresh(kwargs))

    def _as_step(self, run: BaseRun, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Work[Any]:
        if not isinstance(run, BaseRun):
            name = self.__name__
            raise TypeError(f"call {name}(run, …) in a workflow, or {name}.run(id, …) outside one")
        # The work gets what was declared, whatever the workflow does to its lists before the step starts.
        args, kwargs = afresh(args), afresh(kwargs)
        bound = self._check(run._runtime, args, kwargs)
        step = {
            "name": self.__name__,
            "options": self._declared,
            "function": getattr(self.function, "__qualname__", type(self.function).__qualname__),
            "arguments": declare(self._signature, bound, self._ignore),
            "ignored": self._ignore,
        }
        call = partial(self._call, args=args, kwargs=kwargs)
        start = partial(tell, run._task, "step", step)
        return run._step(self.__name__, start, partial(self._perform, run, call, bound))

    async def _perform(
        self, run: BaseRun, call: Caller, bound: Mapping[str, Any], kind: str, value: Any, task: Handle
    ) -> None:
        """Does an action of a step: a pass if it is a workflow, and otherwise its work or its verifier."""
        runtime = run._runtime
        if kind == "pass":
            inner = type(run)(run.id, runtime, task, run._causes)
            return await inner._go_through_inner(lambda inner: runtime.call(call(inner)))
        cx = Context(task, runtime)
        if run._causes:
            run._causes.pop(cx.step, None)
        try:
            if verify := kind == "verify" and self._options["verify"]:
                if not await judge(runtime, task, partial(verify, value)):
                    hide(task, bound)
            else:
                report_value(task, "its value", await call_within(runtime, task, call(cx)))
        except Exception as error:
            hide(task, bound)
            if not isinstance(error, Interrupted):
                run._causes[cx.step] = error
            report_error(task, error)

    def _describe_run(self, runtime: Runtime, id: str, arguments: Mapping[str, str]) -> dict[str, object]:
        return {name: self._options.get(name) for name in _RUN_OPTIONS} | {
            "id": id,
            "function": self.__name__,
            "arguments": arguments,
            "tiers": [(tier.wait, bool(tier.notify)) for tier in self._options.get("tiers", ())],
            "notifiers": list(self._options.get("notifiers", {})),
            "on_end": bool(self._options.get("on_end")),
            "concurrent": runtime is not BLOCKING,
        }

    def _describe_call(
        self, runtime: Runtime, id: str, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> dict[str, object]:
        self._check(runtime, args, kwargs)
        parameters = list(self._signature.parameters.values())[1:]
        names = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
        if len(args) > len(names) or any(each.kind is each.POSITIONAL_ONLY for each in parameters):
            raise TypeError(f"each argument of a run needs a name, so {self.__name__} cannot take these")
        named = {**dict(zip(names, args, strict=False)), **kwargs}
        arguments = {name: store(f"the argument {name}", value, SPACED) for name, value in named.items()}
        return self._describe_run(runtime, id, arguments)

    async def _as_run(
        self, runtime: Runtime, id: str, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> Any:
        return await self._drive(
            runtime, id, self._host.ledger, self._describe_call(runtime, id, args, kwargs)
        )

    async def _enqueue(
        self, runtime: Runtime, id: str, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> None:
        found = self._host.find(self.__name__)
        if found is None or found.function is not self.function:
            why = "give the `name` to its decorator, and no other function the same"
            raise Invalid(f"a worker would not find this function under the name {self.__name__}; {why}")
        # Only the budget is recorded with the run. A worker takes all else from the function that it finds.
        names = (self._options.keys() | found._options.keys()) - {"budget", "wait"}
        if other := sorted(name for name in names if self._options.get(name) != found._options.get(name)):
            raise Invalid(
                f"a worker would not see {', '.join(other)} from `using`; give that to the decorator"
            )
        await runtime.ask(self._host.ledger, "start", self._describe_call(runtime, id, args, kwargs))

    async def _drive(self, runtime: Runtime, id: str, asker: Handle, call: dict[str, object]) -> Any:
        """`asker` is the ledger, or the task of a worker's chore."""

        def body(arguments: dict[str, Any], run: BaseRun) -> Work[Any]:
            if self._workflow:
                return runtime.call(self._call(run, (), arguments))
            return self._as_step(run, (), arguments)

        exchange = tell(asker, "run", call)
        return await drive(id, runtime, exchange, body, self._options, self._host.compensators)


class AsyncStep(BaseStep, Generic[P, T]):
    """An async function as a step or a workflow."""

    @property
    def _runtime(self) -> Runtime:
        return looping()

    def __call__(self, run: AsyncRun, /, *args: P.args, **kwargs: P.kwargs) -> Work[T]:
        """Runs it as a step of `run` until it completes, or returns its stored value if it has."""
        return self._as_step(run, args, kwargs)

    async def run(self, id: str, /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Starts the run `id`, or resumes it, and returns its value. Raises `Waiting` at a gate.

        The arguments are recorded. The same id with others is refused.
        """
        return cast(T, await self._as_run(self._runtime, id, args, kwargs))

    async def start(self, id: str, /, *args: P.args, **kwargs: P.kwargs) -> AsyncRunHandle[T]:
        """Starts the run `id` for a worker in any process, and returns once that is on disk.

        The same id with the same arguments joins the run that exists.
        """
        await self._enqueue(self._runtime, id, args, kwargs)
        return AsyncRunHandle(self._host.ledger, id)

    async def resume(self, id: str) -> T:
        """As `run`, with the arguments that were recorded."""
        which = {"run": id, "function": self.__name__}
        recorded = await self._runtime.ask(self._host.ledger, "arguments", which)
        return cast(T, await self._as_run(self._runtime, id, (), recorded))

    async def unfinished(self) -> list[str]:
        """The ids of its runs that have not ended, oldest first: what to resume after a restart."""
        return list(await self._runtime.ask(self._host.ledger, "unfinished", self.__name__))


class Step(BaseStep, Generic[P, T]):
    """A plain function as a step or a workflow. In an async workflow, a plain step runs on a thread."""

    _runtime = BLOCKING

    @overload
    def __call__(self, run: Run, /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    @overload
    def __call__(self, run: AsyncRun, /, *args: P.args, **kwargs: P.kwargs) -> Work[T]: ...
    def __call__(self, run: BaseRun, /, *args: Any, **kwargs: Any) -> Any:
        """Runs it as a step of `run` until it completes, or returns its stored value if it has."""
        work = self._as_step(run, args, kwargs)
        return finish(work) if isinstance(run, Run) else work

    def start(self, id: str, /, *args: P.args, **kwargs: P.kwargs) -> RunHandle[T]:
        """As `AsyncStep.start`."""
        finish(self._enqueue(BLOCKING, id, args, kwargs))
        return RunHandle(self._host.ledger, id)

    if TYPE_CHECKING:

        def run(self, id: str, /, *args: P.args, **kwargs: P.kwargs) -> T: ...
        def resume(self, id: str) -> T: ...
    else:
        run = blocking(AsyncStep.run)
        resume = blocking(AsyncStep.resume)

    unfinished = blocking(AsyncStep.unfinished)
