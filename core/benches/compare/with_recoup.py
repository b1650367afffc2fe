"""recoup from Python."""

import contextlib
import time

import contender
from contender import NUMBERS, PLACE, WORK

# The package loads its names on first use, and no contender's imports are timed.
from recoup import Context, Run, Waiting, open as open_ledger

began = time.perf_counter()
ledger = open_ledger(PLACE)


@ledger.step
def nothing(cx: Context, n: int) -> int:
    return n


@ledger.step(backoff="0s")
def last(cx: Context) -> None:
    contender.last_step(began)


@ledger.step(attempts=3, backoff="0s")
def fail(cx: Context) -> None:
    contender.fail()


@ledger.workflow
def chain(run: Run, steps: int) -> None:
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
        with contextlib.suppress(Waiting):
            fail.run("crash")
