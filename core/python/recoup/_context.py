"""What a step is given."""

import asyncio
import math
from typing import get_type_hints

from ._native import Handle
from ._records import PastFailure, PastResponse
from ._runtime import BLOCKING, Runtime, finish, looping
from ._wire import read, request, tell


class Context:
    """What one iteration of a step knows. `attempt`, `iteration` and `generation` count from 1."""

    run: str
    step: str
    attempt: int
    iteration: int
    generation: int
    inputs: dict[str, str]
    """The run's arguments as text, and the values that people have provided. Provided values win."""
    instructions: list[str]
    """What people have instructed, oldest first."""
    critique: str | None
    """What the verifier said against the iteration before."""
    key: str
    """An idempotency key: the same for every attempt at the same work."""
    failures: list[PastFailure]
    """How earlier generations, and this step's earlier attempts, failed."""
    responses: list[PastResponse]
    """The responses consumed for this step and those that hold it, oldest first."""
    gaps: list[str]
    """The upstream steps that are gaps: a person accepted that, or their failure was final."""
    cost_left: float | None
    """What is left under the run's cost limit, if it has one."""
    interrupted: bool
    """Whether the work should stop. A long plain function asks now and then."""

    def __init__(self, task: Handle, runtime: Runtime) -> None:
        self._task = task
        self._runtime = runtime

    def charge(self, amount: float) -> None:
        """Adds to this iteration's cost, and writes it to disk at once.

        A plain function waits for the write. An async one does not, unless it uses `charge_async`.
        If the run was already past its cost limit, the charge is recorded and `OverBudget` is raised.
        """
        # Unlike `float`, this refuses a str.
        must_stop = tell(self._task, "add-cost", math.fsum([amount]))
        if not must_stop and self._runtime is not BLOCKING and asyncio._get_running_loop():
            looping().start(self._task, request("record-cost"))
        else:
            finish(BLOCKING.ask(self._task, "record-cost"))

    async def charge_async(self, amount: float) -> None:
        """As `charge`, and returns once the cost is on disk."""
        tell(self._task, "add-cost", math.fsum([amount]))
        await looping().ask(self._task, "record-cost")

    def landed(self) -> None:
        """Says that the work has landed, and returns once that is on disk.

        If the attempt then fails in any way, or its process dies, it is in doubt and is not retried.
        """
        finish(BLOCKING.ask(self._task, "landed"))

    async def landed_async(self) -> None:
        """As `landed`, without blocking the event loop."""
        await looping().ask(self._task, "landed")


def _fact(name: str, shape: type[object]) -> property:
    return property(lambda cx: read(shape, tell(cx._task, "fact", name.replace("_", "-"))))


for _name, _shape in get_type_hints(Context).items():
    setattr(Context, _name, _fact(_name, _shape))
