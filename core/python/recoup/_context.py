"""What a step is given."""

import asyncio
import json
from functools import cached_property

from . import _native
from ._pace import BLOCKING, Pace, looping
from ._records import PastFailure, PastResponse, read
from ._values import given


class Context:
    """What one iteration of a step knows. `attempt`, `iteration` and `generation` count from 1."""

    def __init__(self, native: _native.Context, pace: Pace) -> None:
        self._native, self._pace = native, pace
        self.run, self.step, self.attempt, self.iteration, self.generation = native.place()

    @cached_property
    def inputs(self) -> dict[str, str]:
        """The run's arguments as text, and the values that people have provided. Provided values win."""
        return given(self._native.inputs())

    @property
    def instructions(self) -> list[str]:
        """What people have instructed, oldest first."""
        return self._native.instructions()

    @property
    def critique(self) -> str | None:
        """What the verifier said against the iteration before."""
        return self._native.critique()

    @property
    def key(self) -> str:
        """An idempotency key: the same for every attempt at the same work."""
        return self._native.key()

    @property
    def failures(self) -> list[PastFailure]:
        """How earlier generations, and this step's earlier attempts, failed."""
        return read(list[PastFailure], json.loads(self._native.failures()))

    @property
    def responses(self) -> list[PastResponse]:
        """The responses consumed for this step and those that hold it, oldest first."""
        return read(list[PastResponse], json.loads(self._native.responses()))

    @property
    def gaps(self) -> list[str]:
        """The upstream steps that were completed on an accepted gap."""
        return self._native.gaps()

    @property
    def cost_left(self) -> float | None:
        """What is left under the run's cost limit, if it has one."""
        return self._native.cost_left()

    @property
    def interrupted(self) -> bool:
        """Whether the work should stop. A long plain function asks now and then."""
        return self._native.is_interrupted()

    def charge(self, amount: float) -> None:
        """Adds to this iteration's cost, and writes it to disk at once.

        A plain function waits for the write. An async one does not, unless it uses `charge_async`.
        """
        write = self._native.charge(amount)
        if self._pace is not BLOCKING and _on_a_loop():
            write.detach()
        else:
            write.wait()

    async def charge_async(self, amount: float) -> None:
        """As `charge`, and returns once the cost is on disk."""
        await looping().wait(self._native.charge(amount))

    def landed(self) -> None:
        """Says that the work has landed, and returns once that is on disk.

        If the attempt then fails in any way, or its process dies, it is in doubt and is not retried.
        """
        self._native.landed().wait()

    async def landed_async(self) -> None:
        """As `landed`, without blocking the event loop."""
        await looping().wait(self._native.landed())


def _on_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
