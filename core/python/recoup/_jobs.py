"""Sending a job to an engine, and on to the next fit one if that engine fails."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args

from . import _native
from ._attempts import call_in, judge
from ._context import Context
from ._errors import Invalid
from ._failures import UNCLEAR, as_text, committed, has_landed, is_misuse, leaves, logged
from ._inside import from_here
from ._options import Card, JobOptions, check, listed, say
from ._pace import BLOCKING, Pace, is_async
from ._values import store

if TYPE_CHECKING:
    from typing_extensions import Unpack

Door = TypeVar("Door", bound="Callable[[Call], object]")
Ending = Literal["finished", "died", "exhausted", "timeout", "refused", "cancelled", "door-sick"]
Verifier = Callable[["Call", Any], object]


@dataclass(frozen=True)
class Call:
    """What a door is given. `brief` ends with the inputs, instructions and critique that are in scope."""

    engine: str
    brief: str
    folder: Path
    context: Context


@dataclass(frozen=True)
class Report:
    """How an engine ended, in its door's words. Only `committed=False` reroutes an irreversible job."""

    ending: Ending
    reason: str = ""
    _: KW_ONLY
    result: Any = None
    committed: bool | None = None
    cost: float | None = None
    tokens: int | None = None
    denials: Sequence[str] = ()


class Engines:
    """The engines of a cards file or, with none, `codex`, `claude`, `gemini` and `opencode`."""

    def __init__(self, file: str | os.PathLike[str] | None = None) -> None:
        self._native = _native.Engines(file)
        self._doors: dict[str, Callable[[Call], object]] = {}

    def door(self, name: str, **card: Unpack[Card]) -> Callable[[Door], Door]:
        """Adds an engine whose door is the decorated function. It returns its result, or a `Report`."""
        check(card, Card, "a card")
        facts = {
            key: value if key in ("timeout", "context") else listed(value) for key, value in card.items()
        }

        def add(door: Door) -> Door:
            self._native = self._native.with_door(name, say(**facts))
            self._doors[name] = door
            return door

        return add


def terms(engine: str | Sequence[str], options: JobOptions) -> str:
    check(options, JobOptions, "a job")
    said: dict[str, object] = {"folder": ".", "engine": engine, **options}
    return say(**said | {key: listed(said.get(key, [])) for key in ("engine", "require", "need", "touches")})


async def carry(pace: Pace, job: _native.Job, engines: Engines, verify: Verifier | None) -> tuple[str, str]:
    """Answers the job's calls until it ends."""
    try:
        while isinstance(request := await pace.wait(from_here(job.next())), _native.Request):
            native: _native.Call = request.take()
            call = Call(native.engine, native.brief, Path(native.folder), Context(native.context, pace))
            if verify and native.result is not None:
                request.reply(json.dumps(await _verdict(pace, verify, call, json.loads(native.result))))
            else:
                request.reply(await _open(pace, engines._doors[call.engine], call))
    except GeneratorExit:
        raise
    except BaseException:
        await pace.wait(job.abandon())
        raise
    return request


async def _open(pace: Pace, door: Callable[[Call], object], call: Call) -> str:
    if pace is BLOCKING and is_async(door):
        return _said(Report("door-sick", "it is async, and a plain run cannot await it", committed=False))
    try:
        result = await pace.attend(call_in(call.context, door, call), call.context._native)
    except Exception as error:
        why = await logged(pace, call.context._native.mask, f"the door {call.engine}", error)
        sick = any(map(is_misuse, leaves(error)))
        return _said(Report("door-sick" if sick else "died", why, committed=committed(error)))
    if result is None or result == "":
        return _said(Report("died", "it returned nothing"))
    report = _mended(result) if isinstance(result, Report) else Report("finished", result=result)
    # This much stands even if the rest of the report cannot be read.
    if report.committed:
        await pace.wait(call.context._native.landed())
    return _said(report)


def _mended(report: Report) -> Report:
    """A flaw in one fact leaves the others standing, and is told in the reason."""
    lines = [] if report.reason in (None, "") else [as_text(report.reason)]
    cost = _number(report.cost, 18e9)
    if cost is None and report.cost is not None:
        lines.append("`cost` is not a number from 0 to 18 billion, and was left out")
    count = _number(report.tokens, 2**63)
    tokens = int(count) if count is not None and count.is_integer() else None
    if tokens is None and report.tokens is not None:
        lines.append("`tokens` is not a whole number, and was left out")
    if not isinstance(report.committed, bool | None):
        lines.append(UNCLEAR)
    ending = report.ending
    if ending not in get_args(Ending):
        lines.append(f"its report cannot be read: there is no ending {ending!r}")
        ending = "door-sick"
    landed = has_landed(report.committed) or report.committed
    return replace(report, ending=ending, reason="\n".join(lines), committed=landed, cost=cost, tokens=tokens)


def _number(value: Any, most: float) -> float | None:
    with suppress(TypeError, ValueError, OverflowError):
        return abs(float(value)) if 0 <= float(value) <= most else None
    return None


def _said(report: Report) -> str:
    denials = [as_text(denial) for denial in listed(report.denials) if denial is not None]
    try:
        return store("its result", vars(report) | {"denials": denials})
    except Invalid as error:
        died = Report("died", str(error), committed=report.committed, cost=report.cost, tokens=report.tokens)
        return json.dumps(vars(died))


async def _verdict(pace: Pace, verify: Verifier, call: Call, result: object) -> str | None:
    try:
        return await pace.attend(judge(call.context, verify, call, result), call.context._native)
    except Exception as error:
        return await logged(pace, call.context._native.mask, "the verifier", error)
