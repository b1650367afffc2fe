"""The worker, which drives this program's runs whenever they can go on."""

from __future__ import annotations

import asyncio
import json
import logging
import threading
from contextlib import suppress
from functools import partial
from typing import Any

from ._actions import outside_a_step, relay, report
from ._errors import Driven, Ended, Failure, Halt, Stopped, Unavailable, Unusable, Waiting
from ._functions import BaseStep
from ._host import Host
from ._native import Handle
from ._runtime import BLOCKING, finish, is_async, looping
from ._wire import result, tell


class Worker:
    """Works for as long as its `with` or `async with` block lasts.

    Leaving the block is the graceful stop: running attempts finish, and no new one starts.
    """

    def __init__(self, host: Host[BaseStep], runs: int | None) -> None:
        self._host = host
        self._runs = runs
        self._chores: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> None:
        self._exchange: Handle = tell(self._host.ledger, "serve", {"runs": self._runs})
        self._working = asyncio.create_task(self._work())

    async def __aexit__(self, *_: object) -> None:
        tell(self._exchange, "end-shift")
        await self._working

    def __enter__(self) -> None:
        self._exchange = tell(self._host.ledger, "serve", {"runs": self._runs})
        self._thread = threading.Thread(target=asyncio.run, args=[self._work()], daemon=True)
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        tell(self._exchange, "end-shift")
        self._thread.join()

    async def _work(self) -> None:
        try:
            result(await relay(looping(), self._exchange, self._perform))
        finally:
            # Any are left only if the graceful stop was itself cancelled.
            for chore in self._chores:
                chore.cancel()
            await asyncio.gather(*self._chores, return_exceptions=True)

    async def _perform(self, kind: str, facts: Any, task: Handle) -> None:
        if kind == "warn":
            return logging.getLogger("recoup").warning("%s", facts)
        id, name = facts
        work = outside_a_step(looping(), task, f"the run {id}", self._drive(id, name, task))
        chore = asyncio.create_task(work)
        self._chores.add(chore)
        chore.add_done_callback(self._chores.discard)

    async def _drive(self, id: str, name: str, task: Handle) -> None:
        step = self._host.find(name)
        try:
            # These say where the run stands, and the ledger knows that already.
            with suppress(Waiting, Ended, Stopped, Driven, Halt):
                if step and is_async(step.function):
                    await step._drive(looping(), id, task, step._describe_run(looping(), id, {}))
                elif step:
                    work = step._drive(BLOCKING, id, task, step._describe_run(BLOCKING, id, {}))
                    await looping().call(partial(finish, work), aside=True)
        except Unusable as error:
            raise Unavailable(str(error)) from None
        except (SystemExit, KeyboardInterrupt) as error:
            # Out of a task, either would stop the loop that serves every other run.
            raise Failure(f"its workflow raised {type(error).__name__}") from None
        report(task, "returned", json.dumps(step is not None))
