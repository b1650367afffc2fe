"""Doing what recoup asks: calling a host's functions, and saying how that went."""

import json
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from ._diagnosis import Diagnose
from ._errors import Deterministic, Error, Failure, Invalid
from ._failures import describe, diagnosed, is_ordinary, leaves, says_landed
from ._native import Handle
from ._runtime import INSIDE, Interrupted, Runtime, Work
from ._values import PLAIN, Codec
from ._wire import Message, as_text, request, tell

# Does one action, given its kind, its arguments and its task, and reports on it. An approval has none.
Perform = Callable[[str, Any, Handle], Work[None]] | None


async def relay(runtime: Runtime, exchange: Handle, perform: Perform) -> Message:
    """Does each action of an exchange, and returns its last message."""
    try:
        while True:
            kind, body, task = message = await runtime.send(exchange, '"next"')
            if task is None or perform is None:
                return message
            await perform(kind, json.loads(body), task)
    except BaseException as error:
        # A coroutine that is being discarded cannot wait.
        if not isinstance(error, GeneratorExit):
            await runtime.send(exchange, '"close"')
        raise


def report(task: Handle, kind: str, json: str = "null") -> None:
    task.tell(f'{{"report":{{"{kind}":{json}}}}}', None)


def report_error(task: Handle, error: BaseException, members: list[BaseException] | None = None) -> None:
    if isinstance(error, Interrupted):
        report(task, "stopped")
    else:
        tell(task, "report", {"raised": describe(error, members)})


def report_value(task: Handle, what: str, value: object, codec: Codec = PLAIN) -> None:
    try:
        report(task, "returned", codec.dump(what, value))
    except Invalid as error:
        tell(task, "report", {"unstorable": as_text(error)})


async def call_within(runtime: Runtime, task: Handle, call: partial[Any]) -> Any:
    """Calls a step, a door or a verifier. Its word that work landed stands, whatever becomes of the rest."""

    async def work() -> Any:
        outer = INSIDE.get()
        INSIDE.set(task)
        try:
            return await runtime.call(call, partial(task.tell, request("result-came"), None))
        except BaseException as error:
            if any(isinstance(leaf, Failure) and says_landed(leaf.committed) for leaf in leaves(error)):
                await runtime.ask(task, "landed")
            raise
        finally:
            INSIDE.set(outer)

    return await runtime.attend(work(), task)


async def judge(runtime: Runtime, task: Handle, verify: partial[Any], own: Diagnose | None = None) -> bool:
    """Reports a verifier's verdict, and says whether it accepted. An ordinary exception is a critique."""
    try:
        verdict = await call_within(runtime, task, verify)
    except Exception as error:
        if isinstance(error, Interrupted) or not all(map(is_ordinary, diagnosed(error, own))):
            raise
        verdict = describe(error)["message"]
    if not isinstance(verdict, bool | str | None):
        raise Deterministic(f"its verifier returned a {type(verdict).__name__}, not a bool, a str or None")
    report_value(task, "its verdict", as_text(verdict) if isinstance(verdict, str) else verdict)
    return verdict is None or verdict is True


async def outside_a_step(runtime: Runtime, task: Handle, what: str, work: Work[object]) -> None:
    """For a door, a compensator or a notifier, whose traceback the ledger has no place for."""
    try:
        await work
    except Exception as error:
        if not isinstance(error, (Failure, Interrupted)):
            # With `exc_info`, handlers would get the exception itself, and every secret in it.
            with suppress(Error):
                trace = await runtime.ask(task, "mask", describe(error)["trace"])
                logging.getLogger("recoup").warning("%s failed\n%s", what, trace.rstrip())
        report_error(task, error)
    else:
        # Only a task's first report counts, so this stands for work that has made none.
        report(task, "returned")
