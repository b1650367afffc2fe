"""The ledger: defining steps on it, and what people do to its runs."""

from __future__ import annotations

import getpass
import json
import os
import signal
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, Protocol, TypeVar, overload

from . import _fork, _jobs, _native
from ._context import Context
from ._functions import AsyncStep, Host, Step
from ._inside import from_here
from ._options import JobOptions, StepOptions, WorkflowOptions
from ._pace import BLOCKING, Pace, Work, blocking, is_async, looping
from ._records import Dispatched, Gate, RunReport, read
from ._run import AsyncRun, Run
from ._values import store

if TYPE_CHECKING:
    from typing_extensions import Unpack

P = ParamSpec("P")
T = TypeVar("T")
Offer = Literal[
    "retry", "provide", "instruct", "fixed", "accept-gap", "confirm", "approve", "grant", "reject"
]


class StepDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[Concatenate[Context, P], Work[T]], /) -> AsyncStep[P, T]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, function: Callable[Concatenate[Context, P], T], /) -> Step[P, T]: ...


class WorkflowDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[Concatenate[AsyncRun, P], Work[T]], /) -> AsyncStep[P, T]: ...
    @overload
    def __call__(self, function: Callable[Concatenate[Run, P], T], /) -> Step[P, T]: ...


class AsyncLedger:
    """The calls of a `Ledger` that wait, as coroutines."""

    def __init__(self, native: _native.Ledger) -> None:
        self._native = native

    @property
    def _pace(self) -> Pace:
        return looping()

    async def inbox(self) -> list[Gate]:
        """Every open gate."""
        return read(list[Gate], json.loads(await self._pace.wait(self._native.inbox())))

    async def gates(self) -> AsyncIterator[Gate]:
        """As `Ledger.gates`."""
        gates = self._native.gates()
        while True:
            yield read(Gate, json.loads(await self._pace.wait(gates.next())))

    async def respond(
        self,
        gate: str,
        kind: Offer,
        value: object = None,
        *,
        data: Mapping[str, str] | None = None,
        instruction: str | None = None,
        by: str | None = None,
        note: str | None = None,
    ) -> bool:
        """Answers a gate. Returns `False` if it had already taken this very response.

        `value` is a dict of text for `provide`, text for `instruct` and `fixed`, the new limit for
        `grant`, and the step's value for `confirm`. A `fixed` may carry `data` and an `instruction` too.
        What the rules refuse raises a `Refused`, and so does an answer from a step of the gate's own run.
        """
        along = store("the response", dict(data or {})), instruction
        return await self._pace.wait(
            from_here(self._native.respond(gate, kind, store("the response", value), along, by, note))
        )

    async def cancel(self, run: str, *, by: str | None = None) -> None:
        """Ends a run, also one that another process drives. Nothing is compensated."""
        await self._pace.wait(self._native.cancel(run, by or getpass.getuser()))

    async def status(self, run: str) -> RunReport:
        """A run's checkpoint as of now, with its steps' values."""
        return read(RunReport, json.loads(await self._pace.wait(self._native.status(run))))

    async def unfinished(self) -> list[str]:
        """The ids of all runs that have not ended, oldest first."""
        return await self._pace.wait(self._native.unfinished())

    async def log(self, run: str, step: str, attempt: int, iteration: int = 1) -> str:
        """The traceback of a failed iteration, with secrets masked."""
        return await self._pace.wait(self._native.log(run, step, attempt, iteration))

    async def dispatch(
        self,
        id: str,
        brief: str,
        *,
        engine: str | Sequence[str],
        engines: _jobs.Engines | None = None,
        **options: Unpack[JobOptions],
    ) -> Dispatched:
        """Sends a job to an engine, and on to the next fit one for as long as the rules allow.

        The same id again goes on after a crash, and after an ending gives that ending again.
        """
        known = engines or _jobs.Engines()
        job = _native.Job.as_run(self._native, id, known._native, brief, _jobs.terms(engine, options))
        ended, text = await _jobs.carry(self._pace, job, known, None)
        return read(Dispatched, json.loads(ended) | {"text": text})


def _open_deaf(place: str | os.PathLike[str]) -> _native.Ledger:
    """New threads inherit this mask. One that took a Ctrl-C would leave a sleeping step asleep."""
    faults = {signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - faults)
        return _native.Ledger(place)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class Ledger:
    """A ledger in a folder. Any number of threads and processes may use it at once."""

    _pace = BLOCKING

    def __init__(self, place: str | os.PathLike[str]) -> None:
        self._native = _open_deaf(place)
        self._host = Host(self._native)
        self.aio = AsyncLedger(self._native)
        """The calls that wait, as coroutines."""
        _fork.guard(self._host, self._native)
        _fork.guard(self.aio, self._native)

    @overload
    def step(self, function: Callable[Concatenate[Context, P], Work[T]], /) -> AsyncStep[P, T]: ...  # type: ignore[overload-overlap]
    @overload
    def step(self, function: Callable[Concatenate[Context, P], T], /) -> Step[P, T]: ...
    @overload
    def step(self, /, **options: Unpack[StepOptions]) -> StepDecorator: ...
    def step(self, function: Any = None, /, **options: Any) -> Any:
        """Makes a step of a function whose first argument is a `Context`."""
        return self._decorate(function, False, options)

    @overload
    def workflow(self, function: Callable[Concatenate[AsyncRun, P], Work[T]], /) -> AsyncStep[P, T]: ...
    @overload
    def workflow(self, function: Callable[Concatenate[Run, P], T], /) -> Step[P, T]: ...
    @overload
    def workflow(self, /, **options: Unpack[WorkflowOptions]) -> WorkflowDecorator: ...
    def workflow(self, function: Any = None, /, **options: Any) -> Any:
        """Makes a workflow of a function whose first argument is a `Run`, or if async an `AsyncRun`.

        It is called from the top each time that the run can go on, so keep all effects inside steps.
        """
        return self._decorate(function, True, options)

    def _decorate(self, function: Callable[..., Any] | None, workflow: bool, options: Any) -> object:
        if function is None:
            return lambda function: self._decorate(function, workflow, options)
        return (AsyncStep if is_async(function) else Step)(self._host, function, workflow, options)

    def stop(self, *, now: bool = False) -> None:
        """Makes every run on this handle raise `Stopped`, from now on. It does not wait.

        Running attempts finish first, so no budget is spent. With `now`, they are lost.
        """
        self._native.stop(now)

    def gates(self) -> Iterator[Gate]:
        """Every gate that is open now, then each one as it opens or climbs, in any process. It never ends."""
        gates = self._native.gates()
        while True:
            yield read(Gate, json.loads(gates.next().wait()))

    inbox = blocking(AsyncLedger.inbox)
    respond = blocking(AsyncLedger.respond)
    cancel = blocking(AsyncLedger.cancel)
    status = blocking(AsyncLedger.status)
    unfinished = blocking(AsyncLedger.unfinished)
    log = blocking(AsyncLedger.log)
    dispatch = blocking(AsyncLedger.dispatch)


def open(place: str | os.PathLike[str] | None = None) -> Ledger:
    """Opens the ledger in a folder, or makes it. The default is the one that the command would use."""
    return Ledger(_native.default_ledger() if place is None else place)
