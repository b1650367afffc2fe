"""The two ways to wait: on the calling thread, or on an event loop.

Everything else is written once, as coroutines that wait only through a runtime. In the blocking one
they never suspend, so `finish` runs them with no event loop.
"""

import asyncio
import contextvars
import inspect
import itertools
import os
import threading
import weakref
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from ._errors import Deterministic
from ._native import Bell, Handle
from ._process import native
from ._wire import Message, request, result, tell

P = ParamSpec("P")
T = TypeVar("T")
Work = Coroutine[Any, Any, T]
Callback = Callable[[], object]
Caught = tuple[Any, BaseException | None]

# The task of the step that the running code is a part of, so that no run answers its own gates.
INSIDE: contextvars.ContextVar[Handle | None] = contextvars.ContextVar("recoup_inside", default=None)
os.register_at_fork(after_in_child=lambda: INSIDE.set(None))


class Interrupted(Exception):
    """The work reached its time limit, or its run is over. The native module knows which."""


def is_async(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def finish(work: Work[T]) -> T:
    """Runs a coroutine that waits only in the blocking runtime."""
    try:
        work.send(None)
    except StopIteration as stop:
        return cast(T, stop.value)
    raise AssertionError("it suspended")


def blocking(method: Callable[Concatenate[Any, P], Work[T]]) -> Callable[Concatenate[Any, P], T]:
    """The blocking twin of a method, for a class whose runtime is the blocking one."""

    @wraps(method)
    def twin(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(method(self, *args, **kwargs))

    return twin


class Runtime:
    """Waits on the calling thread, without the GIL."""

    async def send(self, handle: Handle, request: str) -> Message:
        return handle.wait(request, INSIDE.get())

    async def ask(self, handle: Handle, kind: str, body: object = None) -> Any:
        return result(await self.send(handle, request(kind, body)))

    async def until(self, future: Future[None]) -> None:
        future.result()

    async def call(self, call: partial[Any], ended: Callback = bool, *, aside: bool = False) -> Any:
        """`ended` is called the moment that the function ends, and on its thread."""
        try:
            value = call()
        finally:
            ended()
        if inspect.iscoroutine(value):
            value.close()
            raise Deterministic(f"{value.__qualname__} is async, and a plain run cannot await it")
        return value

    async def attend(self, work: Work[T], task: Handle) -> T:
        """Blocking work cannot be cancelled, and returns in its own time."""
        return await work

    def background(self, work: Work[object]) -> None:
        _on_a_thread(partial(finish, work), daemon=True)


class Looping(Runtime):
    """Waits on one event loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._bell: Bell = native().Bell()
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[Message | None]] = {}
        contextvars.Context().run(loop.add_reader, self._bell.fileno(), self._deliver)

    def _deliver(self) -> None:
        for number, message in self._bell.drain():
            if (future := self._waiting.pop(number, None)) and not future.done():
                future.set_result(message)

    def _expect(self, number: int) -> asyncio.Future[Message | None]:
        future = self._waiting[number] = asyncio.get_running_loop().create_future()
        return future

    def start(self, handle: Handle, request: str) -> int:
        """Sends a request now, whatever then keeps the loop busy. Returns the number of its answer."""
        handle.start(request, INSIDE.get(), self._bell, number := next(self._numbers))
        return number

    async def send(self, handle: Handle, request: str) -> Message:
        number = self.start(handle, request)
        try:
            message = await self._expect(number)
        except asyncio.CancelledError:
            self._bell.cancel(number)
            await _outlast(self._expect(number))
            raise
        if message is None:
            raise SystemError("recoup panicked")
        return message

    async def until(self, future: Future[None]) -> None:
        await asyncio.shield(asyncio.wrap_future(future))

    async def call(self, call: partial[Any], ended: Callback = bool, *, aside: bool = False) -> Any:
        """A plain function gets a thread of its own, since in a pool it could queue past its time limit.

        A thread cannot be cancelled. It is waited for, so that the next attempt does not start beside it,
        unless it is only an `aside`.
        """
        if is_async(call.func):
            with _then(ended):
                return await call()
        called: Future[Caught] = Future()
        called.set_running_or_notify_cancel()

        async def plain() -> object:
            with _then(ended):
                return call()

        _on_a_thread(lambda: called.set_result(finish(_caught(plain()))), daemon=aside)
        thread = asyncio.wrap_future(called)
        cancelled = not aside and await _outlast(thread)
        if not inspect.isawaitable(value := _unwrap(await thread)):
            return value
        with _then(ended):
            if cancelled and inspect.iscoroutine(value):
                value.close()
                raise asyncio.CancelledError
            return await value

    async def attend(self, work: Work[T], task: Handle) -> T:
        """Cancels the work if it is interrupted, and in any case waits until it has ended."""
        working: asyncio.Future[Any] = asyncio.create_task(_caught(work))
        alarm: asyncio.Future[Any] | None = None
        try:
            # Work that never suspends needs no watching.
            await asyncio.sleep(0)
            if not working.done():
                number = self.start(task, request("until-interrupted"))
                alarm = self._expect(number)
                await asyncio.wait([working, alarm], return_when=asyncio.FIRST_COMPLETED)
        finally:
            if alarm and alarm.cancel():
                self._bell.cancel(number)
            if working.cancel():
                tell(task, "cancelled")
                if await _outlast(working):
                    raise asyncio.CancelledError
        if alarm and not alarm.cancelled() and isinstance(working.result()[1], asyncio.CancelledError):
            raise Interrupted
        return cast(T, _unwrap(working.result()))

    def background(self, work: Work[object]) -> None:
        asyncio.create_task(work)  # noqa: RUF006 (It lives on through the answers that it is waiting for.)


async def sparing(work: Work[T], is_spared: Callable[[], bool]) -> T:
    """If this task is cancelled while `is_spared`, the work ends first, unless it is cancelled again."""
    working = asyncio.create_task(_caught(work))
    try:
        caught = await asyncio.shield(working)
    except asyncio.CancelledError:
        if is_spared():
            _unwrap(await asyncio.shield(working))
        raise
    finally:
        if working.cancel():
            await _outlast(working)
    return cast(T, _unwrap(caught))


async def _caught(work: Work[object]) -> Caught:
    """Out of a task, `SystemExit` would stop the loop and pass the caller by."""
    try:
        return await work, None
    except BaseException as error:
        return None, error


def _unwrap(caught: Caught) -> Any:
    value, error = caught
    if error is not None:
        raise error
    return value


def _on_a_thread(call: Callback, *, daemon: bool) -> None:
    threading.Thread(target=contextvars.copy_context().run, args=[call], daemon=daemon).start()


def _then(ended: Callback) -> ExitStack:
    stack = ExitStack()
    stack.callback(ended)
    return stack


async def _outlast(future: asyncio.Future[Any]) -> bool:
    """Waits for a future, whatever happens. Says whether this task was cancelled meanwhile."""
    cancelled = False
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError:
            cancelled = True
    return cancelled


BLOCKING = Runtime()
_runtimes: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, Looping] = weakref.WeakKeyDictionary()


def looping() -> Looping:
    """The runtime of the running loop."""
    loop = asyncio.get_running_loop()
    return _runtimes.get(loop) or _runtimes.setdefault(loop, Looping(loop))
