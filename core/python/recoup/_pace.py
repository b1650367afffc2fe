"""The two ways to wait.

Everything else is written once, as coroutines that wait only through a pace. At the blocking pace
they never suspend, so `finish` runs them with no event loop.
"""

from __future__ import annotations

import asyncio
import contextvars
import functools
import inspect
import itertools
import threading
import weakref
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from . import _native
from ._errors import Deterministic

P = ParamSpec("P")
T = TypeVar("T")
Work = Coroutine[Any, Any, T]
Watched = _native.Context | _native.Undo | _native.Request
# Called the moment that a function ends, and on its thread: a busy loop may hear of it much later.
Ended = Callable[[], object] | None


class Interrupted(Exception):
    """The work reached its time limit, or its run is over. The native module knows which."""


def is_async(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _then(ended: Ended) -> ExitStack:
    stack = ExitStack()
    if ended:
        stack.callback(ended)
    return stack


def finish(work: Work[T]) -> T:
    """Runs a coroutine that waits only at the blocking pace."""
    try:
        work.send(None)
    except StopIteration as stop:
        return cast(T, stop.value)
    raise AssertionError("it suspended")


def blocking(method: Callable[Concatenate[Any, P], Work[T]]) -> Callable[Concatenate[Any, P], T]:
    """The blocking twin of a method, for a class whose pace is the blocking one."""

    @functools.wraps(method)
    def twin(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(method(self, *args, **kwargs))

    return twin


class Threads:
    """The threads that are inside the steps of one scope."""

    halted = False

    def __init__(self) -> None:
        self._busy = 0
        self._changed = threading.Condition()

    def join(self) -> None:
        with self._changed:
            self._busy += 1

    def leave(self) -> None:
        with self._changed:
            self._busy -= 1
            self._changed.notify_all()

    async def idle(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._busy)

    async def before_halting(self) -> None:
        """No thread is stopped by another's exception."""

    async def cancel(self) -> None:
        """A thread cannot be cancelled. Its result will be refused."""


class Tasks:
    """The tasks that are inside the steps of one scope."""

    def __init__(self) -> None:
        self._busy: set[asyncio.Task[Any] | None] = set()
        self._emptied = asyncio.Event()
        self.halted = False

    def join(self) -> None:
        self._busy.add(asyncio.current_task())

    def leave(self) -> None:
        self._busy.discard(asyncio.current_task())
        if not self._busy:
            self._emptied.set()

    async def idle(self) -> None:
        while self._busy:
            self._emptied.clear()
            await self._emptied.wait()

    async def before_halting(self) -> None:
        """A task group cancels its other tasks at the first exception, which would spend their attempts."""
        await asyncio.sleep(0)
        await self.idle()
        self.halted = True

    async def cancel(self) -> None:
        for task in filter(None, self._busy):
            task.cancel()
        await self.idle()


class Blocking:
    """Waits on the calling thread, without the GIL."""

    crew = Threads

    async def wait(self, op: _native.Op[T]) -> T:
        return op.wait()

    async def call(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        ended: Ended = None,
    ) -> Any:
        with _then(ended):
            result = function(*args, **kwargs)
        if inspect.iscoroutine(result):
            result.close()
            raise Deterministic(f"{result.__qualname__} is async, and a plain run cannot await it")
        return result

    async def call_aside(self, function: Callable[..., Any], *args: object) -> Any:
        """For work in the `background`, which is on a thread that nobody waits for."""
        return await self.call(function, args, {})

    async def attend(self, work: Work[T], watched: Watched) -> T:
        """Blocking work cannot be cancelled, and returns in its own time."""
        return await work

    def background(self, work: Work[None]) -> Callable[[], object]:
        """Starts work that ends by itself. Returns what hurries it."""
        threading.Thread(target=contextvars.copy_context().run, args=(finish, work), daemon=True).start()
        return lambda: None


class Looping:
    """Waits on one event loop."""

    crew = Tasks

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._bell = _native.Bell()
        self._numbers = itertools.count()
        self._waiting: dict[int, tuple[asyncio.Future[Any], _native.Op[Any]]] = {}
        contextvars.Context().run(loop.add_reader, self._bell.fileno(), self._deliver)

    def _deliver(self) -> None:
        for number, answer in self._bell.drain():
            future, _ = self._waiting.pop(number, (None, None))
            if future is not None and not future.done():
                future.set_result(answer)

    def _start(self, op: _native.Op[Any], number: int) -> asyncio.Future[Any]:
        """The operation runs for as long as its number is among the waiting."""
        op.start(self._bell, number)
        future = asyncio.get_running_loop().create_future()
        self._waiting[number] = future, op
        return future

    async def wait(self, op: _native.Op[T]) -> T:
        number = next(self._numbers)
        try:
            answer = await self._start(op, number)
        except asyncio.CancelledError:
            self._waiting.pop(number, None)
            await _outlast(self._start(op.cancel(), next(self._numbers)))
            raise
        if isinstance(answer, BaseException):
            raise answer
        return cast(T, answer)

    async def call(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        ended: Ended = None,
    ) -> Any:
        if is_async(function):
            with _then(ended):
                return await function(*args, **kwargs)

        async def plain() -> Any:
            with _then(ended):
                return function(*args, **kwargs)

        loop, context = asyncio.get_running_loop(), contextvars.copy_context()
        # In a shared pool, work that has been charged could queue past its time limit or its run's end.
        own = ThreadPoolExecutor(1)
        thread = loop.run_in_executor(own, context.run, finish, plain())
        own.shutdown(wait=False)
        # A thread cannot be cancelled, and the next attempt must not start beside it.
        cancelled = await _outlast(thread)
        result = thread.result()
        if not inspect.isawaitable(result):
            return result
        with _then(ended):
            if cancelled and inspect.iscoroutine(result):
                result.close()
                raise asyncio.CancelledError
            return await result

    async def call_aside(self, function: Callable[..., Any], *args: object) -> Any:
        """As `call`, but once cancelled it leaves a plain function's thread behind, also at exit."""
        if is_async(function):
            return await function(*args)
        called: Future[Any] = Future()
        called.set_running_or_notify_cancel()

        async def plain() -> None:
            try:
                called.set_result(function(*args))
            except Exception as error:
                called.set_exception(error)

        BLOCKING.background(plain())
        result = await asyncio.wrap_future(called)
        return await result if inspect.isawaitable(result) else result

    async def attend(self, work: Work[T], watched: Watched) -> T:
        """Cancels the work if it is interrupted, and in any case waits until it has ended."""
        task, number, why = asyncio.create_task(_caught(work)), next(self._numbers), None
        try:
            # Work that never suspends needs no watching.
            await asyncio.sleep(0)
            if not task.done():
                alarm = self._start(watched.interrupted(), number)
                await asyncio.wait([task, alarm], return_when=asyncio.FIRST_COMPLETED)
                why = alarm.result() if alarm.done() else None
        finally:
            self._waiting.pop(number, None)
            if task.cancel():
                if isinstance(watched, _native.Context):
                    watched.interrupt()
                if await _outlast(task):
                    raise asyncio.CancelledError
        value, error = task.result()
        if error is None:
            return cast(T, value)
        raise Interrupted(why) if why and isinstance(error, asyncio.CancelledError) else error

    def background(self, work: Work[None]) -> Callable[[], object]:
        """Starts work that ends by itself. Returns what hurries it."""
        return asyncio.create_task(work).cancel


async def _caught(work: Work[T]) -> tuple[T | None, BaseException | None]:
    """Out of a task, `SystemExit` would stop the loop and pass the caller by."""
    try:
        return await work, None
    except BaseException as error:
        return None, error


async def _outlast(future: asyncio.Future[Any]) -> bool:
    """Waits for a future, whatever happens. Says whether this task was cancelled meanwhile."""
    cancelled = False
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError:
            cancelled = True
    return cancelled


Pace = Blocking | Looping
BLOCKING = Blocking()
_paces: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, Looping] = weakref.WeakKeyDictionary()


def looping() -> Looping:
    """The pace of the running loop."""
    loop = asyncio.get_running_loop()
    return _paces.get(loop) or _paces.setdefault(loop, Looping(loop))
