"""Sending a job to an engine, and on to the next fit one if that engine fails."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from ._actions import call_within, judge, outside_a_step, report, report_value
from ._context import Context
from ._errors import Invalid
from ._failures import leniently, says_landed
from ._native import Handle
from ._options import Card, JobOptions, check
from ._process import PerProcess, native
from ._runtime import BLOCKING, Runtime, is_async
from ._wire import result, store, tell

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
    retry_after: str | float | timedelta | datetime | None = None


class Engines:
    """The engines of a cards file or, with none, `codex`, `claude`, `gemini` and `opencode`."""

    def __init__(self, file: str | os.PathLike[str] | None = None) -> None:
        self._file = file
        self._doors: dict[str, Callable[[Call], object]] = {}
        self._cards: list[tuple[str, Card]] = []
        self._set = PerProcess(lambda: [self._build()])
        self._set.get()

    def _build(self) -> Handle:
        handle: Handle = result(native().Handle.engines(self._file))
        for card in self._cards:
            handle = tell(handle, "with-door", card)
        return handle

    @property
    def _handle(self) -> Handle:
        return self._set.get()[-1]

    def door(self, name: str, **card: Unpack[Card]) -> Callable[[Door], Door]:
        """Adds an engine whose door is the decorated function. It returns its result, or a `Report`."""
        check(card, Card, "a card")

        def add(door: Door) -> Door:
            self._set.get().append(tell(self._handle, "with-door", [name, card]))
            self._cards.append((name, card))
            self._doors[name] = door
            return door

        return add


def describe_job(brief: str, engine: str | Sequence[str], options: JobOptions) -> dict[str, object]:
    check(options, JobOptions, "a job")
    return {"brief": brief, "folder": ".", "engine": engine, **options}


async def call_door(
    runtime: Runtime, engines: Engines, verify: Verifier | None, kind: str, facts: Any, task: Handle
) -> None:
    """Does an action of a job: a call of a door, or of its verifier."""
    engine, brief, folder = facts if kind == "door" else facts[0]
    call = Call(engine, brief, Path(os.fsdecode(bytes(folder))), Context(task, runtime))
    if verify and kind == "judge":
        verdict = judge(runtime, task, partial(verify, call, facts[1]))
        await outside_a_step(runtime, task, "the verifier", verdict)
    else:
        opening = _open(runtime, task, engines._doors[engine], call)
        await outside_a_step(runtime, task, f"the door {engine}", opening)


async def _open(runtime: Runtime, task: Handle, door: Callable[[Call], object], call: Call) -> None:
    if runtime is BLOCKING and is_async(door):
        said = Report("door-sick", "it is async, and a plain run cannot await it", committed=False)
    else:
        said = await call_within(runtime, task, partial(door, call))
    if not isinstance(said, Report):
        return report_value(task, "its result", said)
    # This comes first, because an interruption may leave the report unread.
    if says_landed(said.committed):
        await runtime.ask(task, "landed")
    facts = vars(said) | {"result": None}
    try:
        value = store("its result", said.result)
    except Invalid as error:
        value = "null"
        facts |= {"ending": "died", "reason": str(error)}
    report(task, "ended", f"[{json.dumps(leniently(facts))},{value}]")
