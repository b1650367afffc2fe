"""recoup from Python."""

import contextlib
import time

import contender
from contender import NUMBERS, PLACE, WORK

import recoup

began = time.perf_counter()
ledger = recoup.open(PLACE)


@ledger.step
def nothing(cx: recoup.Context, n: int) -> int:
    return n


@ledger.step(backoff="0s")
def last(cx: recoup.Context) -> None:
    contender.last_step(began)


@ledger.step(attempts=3, backoff="0s")
def fail(cx: recoup.Context) -> None:
    contender.fail()


@ledger.workflow
def chain(run: recoup.Run, steps: int) -> None:
    for n in range(steps):
        nothing.using(name=f"s{n}")(run, n)
    if WORK == "resume":
        last(run)


match WORK:
    case "steps":
        contender.on_threads(chain.run)
    case "resume":
        chain.run("long", NUMBERS[0])
    case "crash":
        with contextlib.suppress(recoup.Waiting):
            fail.run("crash")
