"""A run that a worker drives, as its starter sees it."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from ._native import Handle
from ._records import RunReport
from ._runtime import BLOCKING, Runtime, blocking, finish, looping
from ._wire import read

T = TypeVar("T")


class AsyncRunHandle(Generic[T]):
    """A run that was started. Dropping this, or cancelling a wait on it, does nothing to the run."""

    @property
    def _runtime(self) -> Runtime:
        return looping()

    def __init__(self, ledger: Handle, id: str, load: Callable[[Any], T]) -> None:
        self._ledger = ledger
        self._load = load
        self.id = id
        """The run's id."""

    async def result(self, timeout: float | None = None) -> T:
        """Waits until the run has ended, through any gates, and returns its value.

        It raises `Ended` if the run did not complete, and `TimeoutError` after `timeout` seconds.
        """
        return self._load(await self._runtime.ask(self._ledger, "result", [self.id, timeout]))

    async def status(self) -> RunReport:
        """Where the run stands now, and what it waits for."""
        return read(RunReport, await self._runtime.ask(self._ledger, "status", self.id))


class RunHandle(Generic[T]):
    """As `AsyncRunHandle`, for a plain function. `aio` is the same run, for async code."""

    _runtime = BLOCKING

    def __init__(self, ledger: Handle, id: str, load: Callable[[Any], T]) -> None:
        self._ledger = ledger
        self._load = load
        self.id = id
        self.aio: AsyncRunHandle[T] = AsyncRunHandle(ledger, id, load)

    def result(self, timeout: float | None = None) -> T:
        """As `AsyncRunHandle.result`."""
        return self._load(finish(BLOCKING.ask(self._ledger, "result", [self.id, timeout])))

    status = blocking(AsyncRunHandle.status)
