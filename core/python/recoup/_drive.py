"""Being a run's driver, from taking it to leaving it."""

import json
from contextlib import suppress
from functools import partial
from typing import Any

from . import _native
from ._errors import Ended, Error, NeedsCompensator, Stopped, Unusable, Waiting, having
from ._failures import Mask, headline, leaves, logged
from ._inside import from_here
from ._notifiers import serve
from ._options import AnyOptions, say
from ._records import Compensation, Gate, read
from ._run import Body, Driving, go_through
from ._values import given


async def drive(
    ledger: _native.Ledger, driving: Driving, inputs: dict[str, str], options: AnyOptions, body: Body
) -> Any:
    """Starts a run or resumes it. Returns its value, or raises why there is none."""
    pace, signals, tiers = driving.pace, _native.Mailbox(), options.get("tiers", ())
    setup = say(
        inputs=inputs,
        budget=options.get("budget"),
        tiers=[(tier.wait, bool(tier.notify)) for tier in tiers],
        on_end=bool(options.get("on_end")),
        on_end_timeout=options.get("on_end_timeout"),
        wait=options.get("wait", False),
        jobs=options.get("jobs"),
    )
    driver = await pace.wait(from_here(ledger.take(driving.id, setup, signals)))
    mask = partial(ledger.mask, driving.id)
    notifies = options.get("on_end") or any(tier.notify for tier in tiers)
    hurry = pace.background(serve(pace, mask, signals, options)) if notifies else None
    try:
        kind, value = await _take_turns(driver, driving, body, mask)
    except GeneratorExit:
        raise
    except BaseException:
        await pace.wait(driver.close())
        raise
    finally:
        signals.close()
        if hurry:
            hurry()
    return _outcome(driving, kind, json.loads(value))


async def _take_turns(driver: _native.Driver, driving: Driving, body: Body, mask: Mask) -> tuple[str, str]:
    wait = driving.pace.wait
    try:
        turn = await wait(driver.next())
        while not isinstance(turn, tuple):
            if isinstance(turn, _native.Scope):
                turn = await wait(driver.finish(*await go_through(driving, turn, body)))
            elif turn.compensator in driving.compensators:
                await _undo(driving, turn, mask)
                turn = await wait(driver.next())
            else:
                turn = await wait(driver.leave())
    except Unusable:
        raise
    except BaseException as error:
        # A task group may bring an exception out together with a halt.
        if any(isinstance(leaf, Exception) for leaf in leaves(error)):
            with suppress(Error):
                await wait(driver.abandon(headline(error)))
        raise
    return turn


async def _undo(driving: Driving, undo: _native.Undo, mask: Mask) -> None:
    pace = driving.pace
    if not (begun := await pace.wait(undo.begin())):
        return
    facts, artifact = map(json.loads, begun)
    work, why = Compensation(**facts | {"artifact": artifact, "inputs": given(facts["inputs"])}), None
    try:
        await pace.attend(pace.call(driving.compensators[undo.compensator], [work], {}), undo)
    except Exception as error:
        why = await logged(pace, mask, f"the compensator of {work.step}", error)
    await pace.wait(undo.finish(why))


def _outcome(driving: Driving, kind: str, value: Any) -> Any:
    match kind:
        case "completed":
            return value
        case "waiting":
            gates = read(list[Gate], value)
            waiting = Waiting("\n".join(map(_question, gates)))
            raise having(waiting, gates=gates) from driving.causes.get(gates[0].step)
        case "needs-compensator":
            why = f"{driving.id} was rejected, and this host has no step {value} with a `compensate`"
            raise having(NeedsCompensator(why), name=value)
        case "ended":
            raise having(Ended(f"the run {driving.id} is {value}"), status=value)
        case _:
            raise Stopped(f"{driving.id} was stopped, and can be resumed")


def _question(gate: Gate) -> str:
    said = gate.message or (f"missing {', '.join(gate.missing)}" if gate.missing else gate.why)
    return f"{gate.id} waits at {gate.step} ({gate.diagnosis}: {said}); it offers {', '.join(gate.offers)}"
