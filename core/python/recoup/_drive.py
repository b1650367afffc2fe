"""The actions of a whole run: its passes, its compensators and its notifiers."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from ._actions import call_helper, relay, report, report_error
from ._errors import Unusable, Waiting
from ._failures import leaves
from ._native import Handle
from ._options import AnyOptions
from ._records import Compensation, Gate, RunReport
from ._run import BaseRun, Driving, go_through
from ._runtime import Runtime, Work
from ._wire import read, result, tell

Body = Callable[[dict[str, Any], BaseRun], Work[object]]


async def drive(
    driving: Driving,
    exchange: Handle,
    body: Body,
    options: AnyOptions,
    undo: Mapping[str, Callable[..., object]],
) -> Any:
    """Returns the run's value, or raises why there is none. `body` is given the arguments on record."""
    runtime = driving.runtime

    async def perform(kind: str, facts: Any, task: Handle) -> None:
        if kind == "find-compensator":
            return report(task, "returned", json.dumps(facts in undo))
        if kind == "compensate":
            name, known, artifact = facts
            work = Compensation(**known, artifact=artifact)
            call = runtime.call(partial(undo[name], work))
            return await call_helper(runtime, task, f"the compensator of {work.step}", call)
        try:
            await go_through(driving, task, partial(body, facts))
        except BaseException as error:
            # A task group may bring an exception out together with a halt.
            if any(isinstance(leaf, Exception) for leaf in leaves(error)) and not isinstance(error, Unusable):
                report_error(task, error)
                await runtime.send(exchange, '"next"')
            raise

    if options.get("on_end") or any(tier.notify for tier in options.get("tiers", ())):
        runtime.background(
            relay(runtime, tell(exchange, "notifications"), partial(_notify, runtime, options))
        )
    last = await relay(runtime, exchange, perform)
    try:
        return result(last)
    except Waiting as waiting:
        raise waiting from driving.causes.get(waiting.gate.step)


async def _notify(runtime: Runtime, options: AnyOptions, _: str, facts: Any, task: Handle) -> None:
    """A notifier may hang, so it is only started here. The native module keeps its time limit."""
    tier, news = facts
    notify: Any = options["on_end"] if tier is None else options["tiers"][tier].notify
    call = runtime.call(partial(notify, read(RunReport if tier is None else Gate, news)), aside=True)
    runtime.background(call_helper(runtime, task, "on_end" if tier is None else "a tier's notify", call))
