"""The ledger: defining steps on it, and what people do to its runs."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal

from ._actions import relay
from ._decorators import Decorators
from ._functions import BaseStep
from ._host import Host, Place
from ._jobs import Engines, call_door, describe_job
from ._native import Handle
from ._options import JobOptions, Pool
from ._records import Dispatched, Gate, PoolReport, RunReport, Successor
from ._runtime import BLOCKING, Runtime, blocking, finish, looping
from ._values import LOOSE
from ._wire import read, result, store, tell
from ._worker import Worker

if TYPE_CHECKING:
    from typing_extensions import Unpack

Offer = Literal[
    "retry", "provide", "instruct", "fixed", "accept-gap", "confirm", "approve", "decline", "grant", "reject"
]


def describe_response(
    to: str,
    kind: Offer,
    value: object,
    data: Mapping[str, str] | None,
    instruction: str | None,
    by: str | None,
    note: str | None,
) -> dict[str, object]:
    values = {"value": store("the response", value, LOOSE), "data": store("the response", dict(data or {}))}
    return {"gate": to, "kind": kind, "instruction": instruction, "by": by, "note": note, **values}


class AsyncLedger:
    """The calls of a `Ledger` that wait, as coroutines."""

    @property
    def _runtime(self) -> Runtime:
        return looping()

    def __init__(self, host: Host[BaseStep]) -> None:
        self._host = host

    @property
    def _handle(self) -> Handle:
        return self._host.ledger

    async def inbox(self) -> list[Gate]:
        """Every open gate."""
        return read(list[Gate], await self._runtime.ask(self._handle, "inbox"))

    async def gates(self) -> AsyncIterator[Gate]:
        """As `Ledger.gates`."""
        gates = tell(self._handle, "gates")
        while True:
            yield read(Gate, await self._runtime.ask(gates, "next"))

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

        `value` is a dict for `provide`, text for `instruct` and `fixed`, the new limit for
        `grant`, and the step's value for `confirm`. A `fixed` may carry `data` and an `instruction` too.
        What the rules refuse raises a `Refused`, and so does an answer from a step of the gate's own run.
        """
        response = describe_response(gate, kind, value, data, instruction, by, note)
        return bool(await self._runtime.ask(self._handle, "respond", response))

    async def send(self, run: str, topic: str, value: object, *, key: str | None = None) -> bool:
        """Sends a run a message, and returns once that is on disk.

        Returns `False` if the run has had one with this `key` on this topic, so that nothing changed.
        """
        message = {"run": run, "topic": topic, "value": store("the message", value, LOOSE), "key": key}
        return bool(await self._runtime.ask(self._handle, "send", message))

    async def pools(self) -> list[PoolReport]:
        """Where each pool stands."""
        return read(list[PoolReport], await self._runtime.ask(self._handle, "pools"))

    async def set_pool(self, pool: Pool, *, by: str | None = None) -> list[str]:
        """Sets the limits that `pool` names, for good. Returns the runs that it had kept out."""
        return list(await self._runtime.ask(self._handle, "set-pool", [pool, by or None]))

    async def open_pool(self, name: str, *, by: str | None = None) -> list[str]:
        """Reopens a closed pool early. Returns the runs that it had kept out."""
        return list(await self._runtime.ask(self._handle, "open-pool", [name, by or None]))

    async def cancel(self, run: str, *, by: str | None = None) -> None:
        """Ends a run, also one that another process drives. Nothing is compensated."""
        await self._runtime.ask(self._handle, "cancel", {"run": run, "by": by or None})

    async def rerun(
        self,
        run: str,
        *,
        from_step: str | None = None,
        id: str | None = None,
        by: str | None = None,
        dry_run: bool = False,
    ) -> Successor:
        """Starts the successor of a run that has ended. Resume it under its own id, or leave it to a worker.

        It goes on where the run stopped. With `from_step`, that step and those after it run again.
        """
        order = {"run": run, "from": from_step, "id": id, "by": by or None, "dry_run": dry_run}
        return read(Successor, await self._runtime.ask(self._handle, "rerun", order))

    async def status(self, run: str) -> RunReport:
        """A run's checkpoint as of now, with its steps' values."""
        return read(RunReport, await self._runtime.ask(self._handle, "status", run))

    async def unfinished(self) -> list[str]:
        """The ids of all runs that have not ended, oldest first."""
        return list(await self._runtime.ask(self._handle, "unfinished"))

    async def log(self, run: str, step: str, attempt: int, iteration: int = 1) -> str:
        """The traceback of a failed iteration, with secrets masked."""
        which = {"run": run, "step": step, "attempt": attempt, "iteration": iteration}
        return str(await self._runtime.ask(self._handle, "log", which))

    async def dispatch(
        self,
        id: str,
        brief: str,
        *,
        engine: str | Sequence[str],
        engines: Engines | None = None,
        **options: Unpack[JobOptions],
    ) -> Dispatched:
        """Sends a job to an engine, and on to the next fit one for as long as the rules allow.

        The same id again goes on after a crash, and after an ending gives that ending again.
        """
        known = engines or Engines()
        job = {"id": id, "job": describe_job(brief, engine, options)}
        exchange = tell(self._handle, "dispatch", job, known._handle)
        perform = partial(call_door, self._runtime, known, None)
        ended, text = result(await relay(self._runtime, exchange, perform))
        return read(Dispatched, ended | {"text": text})


class Ledger(Decorators):
    """A ledger. Any number of threads and processes may use it at once, and each opens it for itself."""

    _runtime = BLOCKING

    def __init__(self, place: Place = None) -> None:
        self._host = Host(place)
        self.aio = AsyncLedger(self._host)
        """The calls that wait, as coroutines."""

    @property
    def _handle(self) -> Handle:
        return self._host.ledger

    def use(self, place: Place) -> None:
        """Keeps its runs in this folder or at this URL from now on. That is opened when it is needed."""
        self._host.open_at(place)

    def serve(self, *, runs: int | None = None) -> Worker:
        """A worker, for `with` or `async with`. It drives the runs of this ledger's functions whenever
        they are started, answered, sent a message, due, or left by a dead driver.

        It drives at most `runs` at once, by default 256. A run that waits does not count.
        """
        return Worker(self._host, runs)

    def stop(self, *, now: bool = False) -> None:
        """Makes every run on this handle raise `Stopped`, from now on. It does not wait.

        Running attempts finish first, so no budget is spent. With `now`, they are lost.
        """
        tell(self._handle, "stop", {"now": now})

    def gates(self) -> Iterator[Gate]:
        """Every gate that is open now, then each one as it opens or climbs, in any process. It never ends."""
        gates = tell(self._handle, "gates")
        while True:
            yield read(Gate, finish(BLOCKING.ask(gates, "next")))

    inbox = blocking(AsyncLedger.inbox)
    respond = blocking(AsyncLedger.respond)
    send = blocking(AsyncLedger.send)
    pools = blocking(AsyncLedger.pools)
    set_pool = blocking(AsyncLedger.set_pool)
    open_pool = blocking(AsyncLedger.open_pool)
    cancel = blocking(AsyncLedger.cancel)
    rerun = blocking(AsyncLedger.rerun)
    status = blocking(AsyncLedger.status)
    unfinished = blocking(AsyncLedger.unfinished)
    log = blocking(AsyncLedger.log)
    dispatch = blocking(AsyncLedger.dispatch)


def open(place: Place = None) -> Ledger:
    """Opens the ledger in a folder, or makes it. The default is the one that the command would use."""
    opened = Ledger(place)
    _ = opened._handle
    return opened


ledger = Ledger()
"""The ledger of `recoup.step` and `recoup.workflow`. It is opened when it is first needed."""
step = ledger.step
workflow = ledger.workflow
