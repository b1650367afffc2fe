"""One pass through a workflow's function, from its top."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from ._actions import report
from ._errors import Halt, Invalid
from ._failures import leaves
from ._jobs import Engines, Verifier, describe_job, run_job
from ._native import Handle
from ._options import JobOptions
from ._runtime import BLOCKING, Runtime, Work, blocking
from ._wire import store, tell

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")

# The passes that have a step open around the running code.
_open_passes: ContextVar[tuple[BaseRun, ...]] = ContextVar("recoup_open_passes", default=())


@dataclass
class Driving:
    """What all the passes of one driver share."""

    id: str
    runtime: Runtime
    # The last exception of each step that has not completed.
    causes: dict[str, Exception] = field(default_factory=dict)


async def go_through(driving: Driving, task: Handle, body: Callable[[BaseRun], Work[object]]) -> None:
    """Calls a workflow's function, and reports its value or what halted it."""
    run = (Run if driving.runtime is BLOCKING else AsyncRun)(driving, task)
    try:
        try:
            value = await body(run)
        except BaseException as error:
            if isinstance(error, Exception):
                await run._until_idle()
            if not (run._halt and _is_halt(error)):
                raise
        # A step that still runs has been paid for.
        await run._until_idle()
    except GeneratorExit:
        raise
    except BaseException:
        # A thread cannot be cancelled, and its result will be refused.
        if [worker.cancel() for worker in list(run._busy.values()) if worker]:
            await run._until_idle()
        raise
    finally:
        run._is_over = True
    if run._halt:
        tell(task, "report", {"halted": run._halt})
    else:
        report(task, "returned", store("the workflow's value", value))


def _is_halt(error: BaseException | None) -> bool:
    return error is not None and all(isinstance(leaf, Halt) for leaf in leaves(error))


class BaseRun:
    def __init__(self, driving: Driving, task: Handle) -> None:
        self._driving = driving
        self._runtime = driving.runtime
        self._task = task
        # For each step under way: what is set when it ends, and its asyncio task if it has one.
        self._busy: dict[Future[None], asyncio.Task[Any] | None] = {}
        self._is_halting = False
        self._halt = ""
        self._is_over = False

    @property
    def id(self) -> str:
        """The run's id."""
        return self._driving.id

    async def _until_idle(self) -> None:
        while busy := list(self._busy):
            await self._runtime.until(busy[-1])

    async def _within(self, name: str, work: Callable[[], Work[T]]) -> T:
        """Every step goes through here, so that the pass knows what runs and what has halted."""
        if self._is_over:
            raise Halt(f"{name} was called after its workflow's function had returned")
        if self in _open_passes.get():
            raise Invalid(
                f"{name} was called inside another step; only a workflow's own `run` holds its steps"
            )
        # A `finally` around a halt must wait for a later pass, and a task group is about to cancel this task.
        if self._halt and (self._is_halting or _is_halt(sys.exc_info()[1])):
            raise Halt(self._halt)
        token = _open_passes.set((*_open_passes.get(), self))
        ended: Future[None] = Future()
        self._busy[ended] = None if self._runtime is BLOCKING else asyncio.current_task()
        try:
            try:
                return await work()
            finally:
                del self._busy[ended]
                ended.set_result(None)
                _open_passes.reset(token)
        except Halt as halt:
            self._halt = self._halt or str(halt)
            if self._runtime is not BLOCKING:
                # At the first exception a task group cancels its other tasks, and so spends their attempts.
                await asyncio.sleep(0)
                await self._until_idle()
                self._is_halting = True
            raise


class AsyncRun(BaseRun):
    """What an async workflow is given. Pass it to a step as the step's first argument."""

    async def approval(self, name: str, question: str, *, show: object = None) -> None:
        """Goes on only once a person has approved this question and `show`, the gate's `artifacts`."""
        approval = {"name": name, "question": question, "shown": store("what an approval shows", show)}
        await self._within(name, lambda: self._runtime.ask(tell(self._task, "approval", approval), "next"))

    async def dispatch(
        self,
        name: str,
        brief: str,
        *,
        engine: str | Sequence[str],
        engines: Engines | None = None,
        verify: Verifier | None = None,
        iterations: int | None = None,
        optional: bool = False,
        ignore: str | Sequence[str] = (),
        **options: Unpack[JobOptions],
    ) -> Any:
        """Runs a job as the step `name`, and returns its result. A critique goes back to the same engine."""
        known = engines or Engines()
        limits = {"iterations": iterations, "optional": optional, "verified": bool(verify)}
        step = {"name": name, "options": limits, "ignored": ignore}
        job = {"step": step, "job": describe_job(brief, engine, options)}
        exchange = tell(self._task, "dispatch-step", job, known._handle)
        return await self._within(name, lambda: run_job(self._runtime, exchange, known, verify))


class Run(BaseRun):
    """What a plain workflow is given. Pass it to a step as the step's first argument."""

    approval = blocking(AsyncRun.approval)
    dispatch = blocking(AsyncRun.dispatch)
