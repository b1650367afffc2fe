"""Driving a run: its passes, its compensators and its notifiers."""

import json
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import nullcontext
from functools import partial
from typing import Any

from ._actions import outside_a_step, relay, report, report_error
from ._errors import Declined, Unusable, Waiting
from ._events import Spans, pass_on, wanted
from ._failures import leaves
from ._host import Compensator
from ._native import Handle
from ._options import AnyOptions
from ._records import Compensation, Gate, RunReport
from ._run import AsyncRun, BaseRun, Run, Shared
from ._runtime import BLOCKING, Runtime, Work
from ._values import Codec
from ._wire import read, result, tell

Body = Callable[[dict[str, Any], BaseRun], Work[object]]
Undo = Mapping[str, Compensator]


async def drive(
    id: str, runtime: Runtime, exchange: Handle, body: Body, codec: Codec, options: AnyOptions, undo: Undo
) -> Any:
    """Returns the run's value, or raises why there is none. `body` is given the arguments on record."""
    shared = Shared(Spans(id), options.get("diagnose"))

    async def perform(kind: str, facts: Any, task: Handle) -> None:
        if kind == "find-compensator":
            return report(task, "returned", json.dumps(facts in undo))
        if kind == "compensate":
            name, known, artifact = facts
            call = runtime.attend(_compensate(runtime, undo[name], known, artifact), task)
            return await outside_a_step(runtime, task, f"the compensator of {known['step']}", call)
        try:
            run = (Run if runtime is BLOCKING else AsyncRun)(id, runtime, task, shared)
            with (
                shared.spans.of_a_pass(run._salt),
                shared.threads.hearing() if runtime is BLOCKING else nullcontext(),
            ):
                await run._go_through_inner(partial(body, facts), codec, Declined)
        except BaseException as error:
            # A task group may bring an exception out together with a halt.
            if any(isinstance(leaf, Exception) for leaf in leaves(error)) and not isinstance(error, Unusable):
                report_error(task, error)
                await runtime.send(exchange, '"next"')
            raise

    if (
        options.get("on_end")
        or options.get("notifiers")
        or any(tier.notify for tier in options.get("tiers", ()))
    ):
        notifications = tell(exchange, "notifications")
        runtime.background(relay(runtime, notifications, partial(_notify, runtime, options)))
    told: Future[None] = Future()
    if wanted(options.get("on_event")) == "none":
        told.set_result(None)
    else:
        runtime.background(pass_on(runtime, tell(exchange, "events"), options.get("on_event"), told))
    outcome = "completed"
    try:
        value = result(await relay(runtime, exchange, perform))
    except BaseException as error:
        outcome = type(error).__name__
        # A caller that is being stopped does not stay for its log.
        if isinstance(error, Exception) and not told.done():
            await runtime.until(told)
        if isinstance(error, Waiting) and error.gates:
            raise error from shared.causes.get(error.gate.step)
        raise
    finally:
        shared.spans.end(outcome)
    if not told.done():
        await runtime.until(told)
    return value


async def _compensate(
    runtime: Runtime, compensator: Compensator, known: dict[str, Any], artifact: Any
) -> None:
    work = Compensation(**known, artifact=compensator.codec().load("the step's value", artifact))
    await runtime.call(partial(compensator.undo, work))


async def _notify(runtime: Runtime, options: AnyOptions, _: str, facts: Any, task: Handle) -> None:
    """A notifier may hang, so it is only started here. The native module keeps its time limit."""
    which, news = facts
    notify: Any
    if which is None:
        what, notify = "on_end", options["on_end"]
    elif isinstance(which, str):
        what, notify = f"the notifier {which}", options["notifiers"][which]
    else:
        what, notify = "a tier's notify", options["tiers"][which].notify
    call = runtime.call(partial(notify, read(RunReport if which is None else Gate, news)), aside=True)
    runtime.background(outside_a_step(runtime, task, what, runtime.attend(call, task)))
