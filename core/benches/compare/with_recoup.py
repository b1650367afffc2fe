"""recoup from Python."""

import asyncio
import contextlib
import os
import time

import contender
from contender import NUMBERS, PLACE, WORK

import recoup

began = time.perf_counter()
ledger = recoup.open(PLACE)


@ledger.step
def nothing(cx: recoup.Context, n: int) -> int:
    return n


@ledger.step
async def awaited(cx: recoup.Context, n: int) -> int:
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


@ledger.workflow
async def async_chain(run: recoup.AsyncRun, steps: int) -> None:
    for n in range(steps):
        await awaited.using(name=f"s{n}")(run, n)


async def on_tasks(runs: int, steps: int) -> None:
    await async_chain.run(f"warm-{os.getpid()}", 1)
    start = contender.start()
    await asyncio.gather(*(async_chain.run(f"r{n}-{os.getpid()}", steps) for n in range(runs)))
    print(time.perf_counter() - start)


match WORK:
    case "steps":
        contender.on_threads(chain.run)
    case "tasks":
        asyncio.run(on_tasks(*NUMBERS))
    case "resume":
        chain.run("long", NUMBERS[0])
    case "crash":
        with contextlib.suppress(recoup.Waiting):
            fail.run("crash")
