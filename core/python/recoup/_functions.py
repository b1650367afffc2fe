"""A host's function, decorated as a step or a workflow."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Literal, ParamSpec, TypeVar, cast, overload

from ._actions import call_within, judge, report_error, report_value
from ._arguments import Declared, afresh, check_ignored, declare, hide, spell, tag, with_provided
from ._context import Context
from ._driving import drive
from ._errors import Invalid, OtherInputs
from ._events import wanted
from ._failures import diagnosed
from ._handles import AsyncRunHandle, RunHandle
from ._host import Compensator, Host
from ._native import Handle
from ._options import AnyOptions, RequiredOptions, StepOptions, WorkflowOptions, check
from ._process import PerProcess, native
from ._run import AsyncRun, BaseRun, Run
from ._runtime import BLOCKING, Interrupted, Runtime, Work, blocking, finish, is_async, looping
from ._values import PLAIN, Annotations
from ._wire import SPACED, result, store, tell

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

P = ParamSpec("P")
T = TypeVar("T")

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
_HELPERS = ("verify", "compensate", "on_end", "on_event", "diagnose")
_LOOKS = (
    "__doc__",
    "__module__",
    "__qualname__",
    "__annotations__",
    "__code__",
    "__defaults__",
    "__kwdefaults__",
)
_RUN_OPTIONS = ("budget", "on_end_timeout", "wait", "jobs")


# Checking options needs no ledger.
_checker: PerProcess[Handle] = PerProcess(lambda: result(native().Handle.engines(None)))


class BaseStep:
    function: Callable[..., Any]
    """The function as it was written, to call or test with no ledger."""

    def __init__(
        self, host: Host[BaseStep], function: Callable[..., Any], workflow: bool, options: AnyOptions
    ) -> None:
        self.function = function
        self._host = host
        self._workflow = workflow
        signature = inspect.signature(function)
        parameters = list(signature.parameters.values())
        self._is_a_method = [it.name for it in parameters[:1]] in (["self"], ["cls"])
        # A method's object, once it has one.
        self._owner: tuple[object, ...] = ()
        self._signature = signature.replace(parameters=parameters[self._is_a_method :])
        is_plain = all(it.kind is it.POSITIONAL_OR_KEYWORD for it in self._signature.parameters.values())
        self._places = list(self._signature.parameters) if is_plain else []
        self._annotations = Annotations(function, self._signature)
        self._options: AnyOptions = {"name": getattr(function, "__name__", "")}
        self._compensator: str | None = None
        self._adopt(options)
        # Other decorators go by these to tell what they are given.
        for name in _LOOKS:
            if hasattr(function, name):
                setattr(self, name, getattr(function, name))
        self.__signature__ = signature

    def __get__(self, owner: object, kind: type | None = None) -> Self:
        if owner is None or not self._is_a_method or self._owner:
            return self
        bound = self._copy()
        bound._owner = (owner,)
        bound.__signature__ = self._signature
        return bound

    def _copy(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __reduce__(self) -> str:
        """Like a function, it goes to another process by its name."""
        return str(getattr(self, "__qualname__", self.__name__))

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
        check_ignored(
            self.__name__,
            self._signature,
            [it for it in self._ignore if it != "self" or not self._is_a_method],
        )
        if said.get("many") and said.get("irreversible"):
            why = "a changed argument would make a new call, and repeat its work; give each call a `name`"
            raise Invalid(f"{self.__name__} is irreversible, so it cannot have `many`: {why}")
        helpers: list[object] = [self.function, *(said.get(name) for name in _HELPERS)]
        helpers += [tier.notify for tier in said.get("tiers", ())]
        helpers += said.get("notifiers", {}).values()
        self._needs_a_loop = any(map(is_async, filter(None, helpers)))
        if "compensate" in options:
            self._compensator = self.__name__ if said["compensate"] else None
        self._declared = {name: said[name] for name in _LIMITS if name in said} | {
            "workflow": self._workflow,
            "compensator": self._compensator,
            "verified": bool(said.get("verify")),
        }
        if not options.keys().isdisjoint(_LIMITS):
            tell(_checker.get(), "check-step", self._declared)
        if undo := options.get("compensate"):
            self._host.register(self.__name__, Compensator(undo, self._annotations.result))

    def _using(self, options: AnyOptions) -> Any:
        other = self._copy()
        # A loop renames a step for every call, and that needs no second check.
        if options.keys() == {"name"}:
            other._options = self._options | options
            other.__name__ = options["name"]
        else:
            other._adopt(options)
        return other

    def _check(self, runtime: Runtime, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Mapping[str, Any]:
        """A call that cannot work is refused before it is charged. Returns its arguments by name."""
        if self._is_a_method and not self._owner:
            raise TypeError(f"{self.__name__} is a method, so call it on an object")
        self._annotations.result()
        try:
            bound = self._bind(args, kwargs)
        except TypeError as error:
            raise TypeError(f"{self.__name__}: {error}") from None
        if runtime is BLOCKING:
            if self._needs_a_loop:
                raise TypeError(f"{self.__name__} has an async function, which a plain run cannot await")
        elif self._workflow and not is_async(self.function):
            raise TypeError(f"{self.__name__} is a plain workflow, which would block an async one")
        # The first is the context or the run, unless `*args` holds the others too.
        return bound if next(iter(bound.values())) else dict(list(bound.items())[1:])

    def _bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Mapping[str, Any]:
        """`bind` is slow, and most calls just give each parameter in its place."""
        if not kwargs and len(args) + 1 == len(self._places):
            return dict(zip(self._places, (None, *args), strict=True))
        return self._signature.bind(None, *args, **kwargs).arguments

    def _call(self, first: object, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> partial[Any]:
        return partial(self.function, *self._owner, first, *afresh(args), **afresh(kwargs))

    def _as_step(self, run: BaseRun, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Work[Any]:
        if not isinstance(run, BaseRun):
            name = self.__name__
            raise TypeError(f"call {name}(run, …) in a workflow, or {name}.run(id, …) outside one")
        # The work gets what was declared, whatever the workflow does to its lists before the step starts.
        args, kwargs = afresh(args), afresh(kwargs)
        bound = self._check(run._runtime, args, kwargs)
        arguments = declare(self._signature, bound, self._ignore)
        name = self.__name__
        if self._options.get("many"):
            name = run._occurrence(f"{name}--{tag(name, arguments + self._object(), run._salt())}")
        step = {
            "name": name,
            "options": self._declared,
            "function": getattr(self.function, "__qualname__", type(self.function).__qualname__),
            "arguments": arguments,
            "ignored": self._ignore,
        }
        start = partial(tell, run._task, "step", step)
        work = run._step(name, start, partial(self._perform, run, args, kwargs, bound))
        return work if self._annotations.result() is PLAIN else self._typed(work)

    def _object(self) -> list[Declared]:
        """Calls on two objects are two calls, unless the step says that its object does not matter."""
        owners = [it.__qualname__ if isinstance(it, type) else it for it in self._owner]
        return [("self", *spell(it)) for it in owners if "self" not in self._ignore]

    async def _typed(self, work: Work[Any]) -> Any:
        return self._load(await work)

    def _load(self, value: Any) -> Any:
        return self._annotations.result().load(f"the value of {self.__name__}", value)

    async def _perform(
        self,
        run: BaseRun,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        bound: Mapping[str, Any],
        kind: str,
        value: Any,
        task: Handle,
    ) -> None:
        """Does an action of a step: a pass if it is a workflow, and otherwise its work or its verifier."""
        runtime, shared, codec = run._runtime, run._shared, self._annotations.result()
        own = self._options.get("diagnose") or shared.diagnose
        if kind == "pass":
            inner = type(run)(run.id, runtime, task, shared)
            return await inner._go_through_inner(
                lambda inner: runtime.call(self._call(inner, args, kwargs)), codec
            )
        cx = Context(task, runtime)
        if shared.causes:
            shared.causes.pop(cx.step, None)
        shared.threads.watch(task, "cancelled")
        try:
            if verify := kind == "verify" and self._options["verify"]:
                if not await judge(runtime, task, partial(verify, self._load(value)), own):
                    hide(task, bound)
                return
            if value:
                args, kwargs = with_provided(self._signature, self._annotations, args, kwargs, value)
            with shared.spans.of_work(self.__name__.partition("--")[0], cx):
                made = await call_within(runtime, task, self._call(cx, args, kwargs))
            shared.threads.check()
            report_value(task, "its value", made, codec)
        except Exception as error:
            hide(task, bound)
            if not isinstance(error, Interrupted):
                shared.causes[cx.step] = error
            report_error(task, error, diagnosed(error, own))
        finally:
            shared.threads.forget(task)

    def _describe_run(self, runtime: Runtime, id: str, arguments: Mapping[str, str]) -> dict[str, object]:
        return {name: self._options.get(name) for name in _RUN_OPTIONS} | {
            "id": id,
            "function": self.__name__,
            "arguments": arguments,
            "tiers": [(tier.wait, bool(tier.notify)) for tier in self._options.get("tiers", ())],
            "notifiers": list(self._options.get("notifiers", {})),
            "events": wanted(self._options.get("on_event")),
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
        dump = self._annotations.argument
        arguments = {name: dump(name).dump(f"the argument {name}", it, SPACED) for name, it in named.items()}
        return self._describe_run(runtime, id, arguments)

    def _load_arguments(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        codec = self._annotations.argument
        return {name: codec(name).load(f"the argument {name}", it) for name, it in arguments.items()}

    async def _as_recorded(self, runtime: Runtime, id: str) -> dict[str, Any]:
        recorded = await runtime.ask(self._host.ledger, "arguments", {"run": id, "function": self.__name__})
        self._check(runtime, (), recorded)
        return self._describe_run(
            runtime, id, {name: store(name, it, SPACED) for name, it in recorded.items()}
        )

    async def _asking(
        self, runtime: Runtime, call: dict[str, Any], ask: Callable[[dict[str, Any]], Work[T]]
    ) -> T:
        """Another process may write equal values otherwise, as with sets. Then those on record count."""
        try:
            return await ask(call)
        except OtherInputs as refusal:
            if all(self._annotations.argument(name) is PLAIN for name in call["arguments"]):
                raise
            recorded = await self._as_recorded(runtime, call["id"])
            given, known = (
                self._load_arguments({name: json.loads(text) for name, text in it["arguments"].items()})
                for it in (call, recorded)
            )
            if given != known or call["arguments"] == recorded["arguments"]:
                raise refusal
        return await ask(recorded)

    async def _as_run(
        self, runtime: Runtime, id: str, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> Any:
        call = self._describe_call(runtime, id, args, kwargs)
        return await self._asking(runtime, call, partial(self._drive, runtime, id, self._host.ledger))

    async def _enqueue(
        self, runtime: Runtime, id: str, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> None:
        if self._is_a_method:
            raise Invalid(
                f"a worker has no object for the method {self.__name__}; start a function that calls it"
            )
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
        call = self._describe_call(runtime, id, args, kwargs)
        await self._asking(runtime, call, partial(runtime.ask, self._host.ledger, "start"))

    async def _drive(self, runtime: Runtime, id: str, asker: Handle, call: dict[str, object]) -> Any:
        """`asker` is the ledger, or the task of a worker's chore."""

        def body(recorded: dict[str, Any], run: BaseRun) -> Work[Any]:
            arguments = self._load_arguments(recorded)
            if self._workflow:
                return runtime.call(self._call(run, (), arguments))
            return self._as_step(run, (), arguments)

        codec = self._annotations.result()
        exchange = tell(asker, "run", call)
        return self._load(
            await drive(id, runtime, exchange, body, codec, self._options, self._host.compensators)
        )


class AsyncStep(BaseStep, Generic[P, T]):
    """An async function as a step or a workflow."""

    @property
    def _runtime(self) -> Runtime:
        return looping()

    def __call__(self, run: AsyncRun, /, *args: P.args, **kwargs: P.kwargs) -> Work[T]:
        """Runs it as a step of `run` until it completes, or returns its stored value if it has."""
        if self._is_a_method and not self._owner:
            return cast(Any, self.__get__(run))(*args, **kwargs)  # type: ignore[no-any-return]
        return self._as_step(run, args, kwargs)

    @overload
    def using(self, *, optional: Literal[False] = False, **options: Unpack[RequiredOptions]) -> Self: ...
    @overload
    def using(self, *, optional: bool, **options: Unpack[RequiredOptions]) -> AsyncStep[P, T | None]: ...
    def using(self, **options: Any) -> Any:
        """A copy with these options changed, such as `name` in a loop or `wait` for one run."""
        return self._using(cast(AnyOptions, options))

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
        return AsyncRunHandle(self._host.ledger, id, self._load)

    async def resume(self, id: str) -> T:
        """As `run`, with the arguments that were recorded."""
        call = await self._as_recorded(self._runtime, id)
        return cast(T, await self._drive(self._runtime, id, self._host.ledger, call))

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
        if self._is_a_method and not self._owner:
            return self.__get__(run)(*args, **kwargs)
        work = self._as_step(run, args, kwargs)
        return finish(work) if isinstance(run, Run) else work

    @overload
    def using(self, *, optional: Literal[False] = False, **options: Unpack[RequiredOptions]) -> Self: ...
    @overload
    def using(self, *, optional: bool, **options: Unpack[RequiredOptions]) -> Step[P, T | None]: ...
    def using(self, **options: Any) -> Any:
        """As `AsyncStep.using`."""
        return self._using(cast(AnyOptions, options))

    def start(self, id: str, /, *args: P.args, **kwargs: P.kwargs) -> RunHandle[T]:
        """As `AsyncStep.start`."""
        finish(self._enqueue(BLOCKING, id, args, kwargs))
        return RunHandle(self._host.ledger, id, self._load)

    if TYPE_CHECKING:

        def run(self, id: str, /, *args: P.args, **kwargs: P.kwargs) -> T: ...
        def resume(self, id: str) -> T: ...
    else:
        run = blocking(AsyncStep.run)
        resume = blocking(AsyncStep.resume)

    unfinished = blocking(AsyncStep.unfinished)
