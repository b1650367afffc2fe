"""One pass through a workflow's function, from its top."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from . import _jobs, _native
from ._attempts import Task
from ._errors import Halt, Invalid
from ._failures import leaves
from ._options import JobOptions, listed, say
from ._pace import BLOCKING, Pace, Work, blocking
from ._values import store

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")
Body = Callable[["BaseRun"], Work[object]]

# The passes that have a step open around the running code.
_inside: ContextVar[tuple[BaseRun, ...]] = ContextVar("recoup_inside", default=())


@dataclass
class Driving:
    """What all the passes of one driver share."""

    id: str
    pace: Pace
    compensators: Mapping[str, Callable[..., object]]
    # Whether its budget names `generations`.
    regenerates: bool
    # The last exception of each step that has not completed.
    causes: dict[str, Exception] = field(default_factory=dict)


async def go_through(driving: Driving, scope: _native.Scope, body: Body) -> tuple[str | None, str]:
    """Calls a workflow's function. Returns its value as JSON, or else the name of what halted it."""
    run = (Run if driving.pace is BLOCKING else AsyncRun)(driving, scope)
    try:
        try:
            value = await body(run)
        except BaseException as error:
            if isinstance(error, Exception):
                await run._crew.idle()
            if not (run._halt and _is_halt(error)):
                raise
        # A step that still runs has been paid for.
        await run._crew.idle()
    except GeneratorExit:
        raise
    except BaseException:
        await run._crew.cancel()
        raise
    finally:
        run._over = True
    return (None, run._halt) if run._halt else (store("the workflow's value", value), "")


def _is_halt(error: BaseException | None) -> bool:
    return error is not None and all(isinstance(leaf, Halt) for leaf in leaves(error))


class BaseRun:
    def __init__(self, driving: Driving, scope: _native.Scope) -> None:
        self._driving, self._pace, self._scope = driving, driving.pace, scope
        self._crew = driving.pace.crew()
        self._halt, self._over = "", False

    @property
    def id(self) -> str:
        """The run's id."""
        return self._driving.id

    async def _within(self, name: str, work: Callable[[], Work[T]]) -> T:
        """Every step goes through here, so that the pass knows what runs and what has halted."""
        if self._over:
            raise Halt(f"{name} was called after its workflow's function had returned")
        if self in _inside.get():
            raise Invalid(
                f"{name} was called inside another step; only a workflow's own `run` holds its steps"
            )
        # A `finally` around a halt must wait for a later pass, and a task group is about to cancel this task.
        if self._halt and (self._crew.halted or _is_halt(sys.exc_info()[1])):
            raise Halt(self._halt)
        token = _inside.set((*_inside.get(), self))
        self._crew.join()
        try:
            try:
                return await work()
            finally:
                self._crew.leave()
                _inside.reset(token)
        except Halt as halt:
            self._halt = self._halt or str(halt)
            await self._crew.before_halting()
            raise

    async def _perform(self, step: _native.Step, task: Task) -> Any:
        entry: object = None
        while entry is not True:
            if isinstance(entry, str):
                return json.loads(entry)
            if isinstance(entry, _native.Attempt):
                path, entry = entry.context.place()[1], await task.iterate(self._pace, entry)
                self._driving.causes.pop(path, None)
                if task.error:
                    self._driving.causes[path] = task.error
            else:
                entry = await self._pace.wait(step.enter())
        return json.loads(task.value)

    async def _regenerate(self, step: _native.Step, body: Body) -> Any:
        while isinstance(entry := await self._pace.wait(step.enter()), _native.Scope):
            await self._pace.wait(entry.conclude(*await go_through(self._driving, entry, body)))
        assert isinstance(entry, str)
        return json.loads(entry)


class AsyncRun(BaseRun):
    """What an async workflow is given. Pass it to a step as the step's first argument."""

    async def approval(self, name: str, question: str, *, show: object = None) -> None:
        """Goes on only once a person has approved this question and `show`, the gate's `artifacts`."""
        shown = store("what an approval shows", show)
        await self._within(name, lambda: self._pace.wait(self._scope.approval(name, question, shown).enter()))

    async def dispatch(
        self,
        name: str,
        brief: str,
        *,
        engine: str | Sequence[str],
        engines: _jobs.Engines | None = None,
        verify: _jobs.Verifier | None = None,
        iterations: int | None = None,
        optional: bool = False,
        ignore: str | Sequence[str] = (),
        **options: Unpack[JobOptions],
    ) -> Any:
        """Runs a job as the step `name`, and returns its result. A critique goes back to the same engine."""
        known, terms = engines or _jobs.Engines(), _jobs.terms(engine, options)
        spec = _native.Spec(say(iterations=iterations, optional=optional))
        for other in set(listed(ignore)) - {"brief"}:
            raise Invalid(f"{name} has no argument {other!r} to ignore; a job has only its brief")
        step = self._scope, name, spec, _native.Arguments("", [], listed(ignore))
        job = _native.Job.as_step(step, bool(verify), known._native, brief, terms)
        result, _ = await self._within(name, lambda: _jobs.carry(self._pace, job, known, verify))
        return json.loads(result)


class Run(BaseRun):
    """What a plain workflow is given. Pass it to a step as the step's first argument."""

    approval = blocking(AsyncRun.approval)
    dispatch = blocking(AsyncRun.dispatch)
