"""One pass through a workflow's function, and the `run` that the function is given."""

from __future__ import annotations

import asyncio
import itertools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from ._actions import Perform, relay, report
from ._diagnosis import Diagnose
from ._errors import Declined, Halt, Invalid, StepFailed
from ._events import Spans
from ._failures import leaves
from ._interrupts import Threads
from ._jobs import Engines, Verifier, call_door, describe_job
from ._native import Handle
from ._options import Duration, JobOptions, Pools
from ._questions import Answer, Form
from ._runtime import BLOCKING, Runtime, Work, blocking, sparing
from ._values import LOOSE, Codec
from ._wire import result, store, tell

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")

# The innermost pass that the running code is a part of, which is how an agent's adapter finds its run.
CURRENT: ContextVar[BaseRun | None] = ContextVar("recoup_current", default=None)

# The passes that have a step open around the running code.
_open_passes: ContextVar[tuple[BaseRun, ...]] = ContextVar("recoup_open_passes", default=())

# How many unnamed waits of each kind the running branch has seen, in each pass.
_waits_seen: ContextVar[Mapping[tuple[BaseRun, str], int]] = ContextVar("recoup_waits_seen")


class Named(Protocol):
    __name__: str


Revises = str | Named | Sequence[str | Named]


def _is_halt(error: BaseException | None) -> bool:
    return error is not None and all(isinstance(leaf, Halt) for leaf in leaves(error))


@dataclass
class Shared:
    """What all the passes of one driver have in common."""

    spans: Spans
    diagnose: Diagnose | None
    threads: Threads = field(default_factory=Threads)
    # The last exception of each step that has not completed.
    causes: dict[str, Exception] = field(default_factory=dict)
    salt: str = ""


class BaseRun:
    def __init__(self, id: str, runtime: Runtime, task: Handle, shared: Shared) -> None:
        self.id = id
        """The run's id."""
        self._runtime = runtime
        self._task = task
        self._shared = shared
        # Code in a pass may start an event loop or leave one. It then gets a twin of the first `run`.
        self._first = self
        self._twins: dict[Runtime, BaseRun] = {}
        self._occurrences: dict[str, Iterator[int]] = {}
        # For each step under way: what is set when it ends, and its asyncio task if it has one.
        self._busy: dict[Future[None], asyncio.Task[Any] | None] = {}
        self._halt = ""
        self._is_halting = False
        self._is_over = False
        # Each final failure and each decline, with the task that it was raised in.
        self._failures: dict[StepFailed | Declined, asyncio.Task[Any] | None] = {}
        self._main = self._current_task()
        self._unnamed_waits: dict[str, int] = {}

    def _twin(self, runtime: Runtime) -> BaseRun:
        if runtime is self._runtime:
            return self
        if runtime not in self._twins:
            twin = (Run if runtime is BLOCKING else AsyncRun)(self.id, runtime, self._task, self._shared)
            twin._first = self
            self._twins.setdefault(runtime, twin)
        return self._twins[runtime]

    def _salt(self) -> str:
        self._shared.salt = self._shared.salt or tell(self._task, "salt")
        return self._shared.salt

    def _occurrence(self, stem: str) -> str:
        """The first call of a kind has the plain name."""
        number = next(self._first._occurrences.setdefault(stem, itertools.count(1)))
        return stem if number == 1 else f"{stem}.{number}"

    def _current_task(self) -> asyncio.Task[Any] | None:
        return None if self._runtime is BLOCKING else asyncio.current_task()

    def _has_lost_a_branch(self) -> bool:
        """Whether a task has let a final failure out, at which a task group cancels its other tasks."""
        ended = [task for task in self._failures.values() if task and task.done() and not task.cancelled()]
        return any(task.exception() for task in ended)

    def _wait(self, stem: str, name: str | None, topic: str | None, span: Duration | None) -> Work[Any]:
        wait = {"name": name or self._next_name(stem), "topic": topic, "span": span}
        return self._step(name or stem, partial(tell, self._task, "wait", wait), None)

    def _put(
        self,
        name: str,
        question: str,
        show: object,
        revises: Revises,
        notify: str | None,
        form: str | None,
        result: str | None = None,
    ) -> Work[Any]:
        steps = revises if isinstance(revises, Sequence) and not isinstance(revises, str) else [revises]
        approval = {
            "name": name,
            "question": question,
            "shown": store("what an approval shows", show, LOOSE, is_read_back=False),
            "revises": [step if isinstance(step, str) else step.__name__ for step in steps],
            "notify": notify,
            "form": form,
            "result": result,
        }
        return self._step(name, partial(tell, self._task, "approval", approval), None)

    def _next_name(self, stem: str) -> str:
        """An unnamed wait is known by its place in line, which two branches could swap on a later pass."""
        number = self._unnamed_waits.get(stem, 0)
        seen = {key: count for key, count in _waits_seen.get({}).items() if not key[0]._is_over}
        if seen.get((self, stem), 0) != number:
            raise Invalid(f"more than one task or thread has an unnamed {stem}; give each a `name`")
        self._unnamed_waits[stem] = number + 1
        _waits_seen.set(seen | {(self, stem): number + 1})
        return f"{stem}.{number + 1}" if number else stem

    async def _go_through(self, body: Callable[[BaseRun], Work[object]], codec: Codec) -> None:
        """Calls a workflow's function, and reports its value or what halted it."""
        outer = CURRENT.get()
        CURRENT.set(self)
        try:
            try:
                value = await body(self)
            except BaseException as error:
                if isinstance(error, Exception):
                    if not all(isinstance(leaf, StepFailed) for leaf in leaves(error)):
                        tell(self._task, "give-way")
                    await self._until_idle()
                elif any(isinstance(leaf, Declined) for leaf in leaves(error)):
                    await self._until_idle()
                if not (self._halt and _is_halt(error)):
                    raise
            # A step that still runs has been paid for.
            await self._until_idle()
        except BaseException as error:
            # A thread cannot be cancelled, and its result will be refused.
            if self._runtime is not BLOCKING and not isinstance(error, GeneratorExit):
                for task in filter(None, self._busy.values()):
                    task.cancel()
                await self._until_idle()
            raise
        finally:
            self._is_over = True
            CURRENT.set(outer)
        if self._halt:
            tell(self._task, "report", {"halted": self._halt})
        else:
            report(self._task, "returned", codec.dump("the workflow's value", value))

    async def _go_through_inner(
        self, body: Callable[[BaseRun], Work[object]], codec: Codec, own: type[BaseException] | None = None
    ) -> None:
        """For a workflow whose outcome it is if it lets out a `StepFailed` or a `Declined`, or `own`."""
        try:
            await self._go_through(body, codec)
        except BaseException as error:
            failed = [leaf for leaf in leaves(error) if not isinstance(leaf, Halt)]
            steps = [
                leaf.step
                for leaf in self._failures
                if leaf in failed and isinstance(leaf, own or BaseException)
            ]
            if not steps or len(steps) < len(failed):
                raise
            tell(self._task, "report", {"halted": self._halt} if self._halt else {"failed": min(steps)})

    async def _until_idle(self) -> None:
        while busy := list(self._busy):
            await self._runtime.until(busy[-1])

    async def _step(self, name: str, start: Callable[[], Handle], perform: Perform) -> Any:
        """Every step goes through here, so that the pass knows what runs and what has halted."""
        threads = self._shared.threads
        threads.check()
        if self._first._is_over:
            raise Halt(f"{name} was called after its workflow's function had returned")
        if self in _open_passes.get():
            why = "only a workflow's own `run` holds its steps"
            raise Invalid(f"{name} was called inside another step; {why}")
        # A `finally` around a halt must wait for a later pass, and a task group is about to cancel this task.
        if self._halt and (self._is_halting or _is_halt(sys.exc_info()[1])):
            raise Halt(self._halt)
        token = _open_passes.set((*_open_passes.get(), self))
        ended: Future[None] = Future()
        branch = self._busy[ended] = self._current_task()
        exchange = None
        try:
            try:
                threads.watch(exchange := start(), "abandon")
                work = relay(self._runtime, exchange, perform)
                # A step that has started is paid for, and the run cannot finish without it.
                return result(
                    await (work if branch is self._main else sparing(work, self._has_lost_a_branch))
                )
            finally:
                if exchange:
                    threads.forget(exchange)
                del self._busy[ended]
                ended.set_result(None)
                _open_passes.reset(token)
        except (StepFailed, Declined) as failed:
            self._failures[failed] = branch
            raise
        except Halt as halt:
            self._halt = self._halt or str(halt)
            self._first._halt = self._first._halt or self._halt
            if self._runtime is not BLOCKING:
                # At the first exception a task group cancels its other tasks, and so spends their attempts.
                await asyncio.sleep(0)
                await self._until_idle()
                self._is_halting = True
            raise


class AsyncRun(BaseRun):
    """What an async workflow is given. Pass it to a step as the step's first argument."""

    async def approval(
        self,
        name: str,
        question: str,
        *,
        show: object = None,
        revises: Revises = (),
        notify: str | None = None,
    ) -> None:
        """Goes on only once a person has approved this question and `show`. A decline raises `Declined`.

        `revises` names the earlier steps that an `instruct` sends back, and that a `decline` compensates.
        `notify` names one of the workflow's `notifiers`.
        """
        await self._put(name, question, show, revises, notify, None)

    async def ask(
        self,
        name: str,
        question: str,
        *,
        returns: type[T],
        show: object = None,
        revises: Revises = (),
        notify: str | None = None,
    ) -> Answer[T]:
        """As `approval`, but a person fills in `returns`: a model, a dataclass or a TypedDict."""
        form = Form(returns)
        return form.read(await self._put(name, question, show, revises, notify, form.schema))

    def sleep(self, duration: Duration, *, name: str | None = None) -> Work[None]:
        """Goes on after this long. The time at which it ends is recorded once, and outlasts any restart."""
        return self._wait("sleep", name, None, duration)

    def receive(self, topic: str, *, timeout: Duration | None = None, name: str | None = None) -> Work[Any]:
        """Returns the oldest message on a topic, and waits for one if need be. `timeout` gives `None`."""
        return self._wait(f"receive-{topic}", name, topic, timeout)

    async def dispatch(
        self,
        name: str,
        brief: str,
        *,
        engine: str | Sequence[str],
        engines: Engines | None = None,
        verify: Verifier | None = None,
        iterations: int | None = None,
        cost: float | None = None,
        pools: Pools = (),
        optional: bool = False,
        escalate: bool = True,
        ignore: str | Sequence[str] = (),
        **options: Unpack[JobOptions],
    ) -> Any:
        """Runs a job as the step `name`, and returns its result. A critique goes back to the same engine."""
        known = engines or Engines()
        limits = {
            "iterations": iterations,
            "cost": cost,
            "pools": pools,
            "optional": optional,
            "escalate": escalate,
            "verified": bool(verify),
        }
        step = {"name": name, "options": limits, "ignored": ignore}
        job = {"step": step, "job": describe_job(brief, engine, options)}
        start = partial(tell, self._task, "dispatch-step", job, known._handle)
        return await self._step(name, start, partial(call_door, self._runtime, known, verify))


class Run(BaseRun):
    """What a plain workflow is given. Pass it to a step as the step's first argument."""

    approval = blocking(AsyncRun.approval)
    ask = blocking(AsyncRun.ask)
    sleep = blocking(AsyncRun.sleep)
    receive = blocking(AsyncRun.receive)
    dispatch = blocking(AsyncRun.dispatch)
