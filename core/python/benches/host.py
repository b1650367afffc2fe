"""How soon a waiting host wakes, and how many no-op steps it makes a second.

Install the package, and run this in a folder on the disk to be measured.
"""

import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID, uuid4

from pydantic import BaseModel

import recoup

COMMAND = Path(sys.executable).with_name("recoup")
GATES, STEPS, RUNS = 30, 3200, 64

folder = tempfile.TemporaryDirectory(dir=".", ignore_cleanup_errors=True)
ledger = recoup.open(folder.name)


@ledger.step
def plain(cx: recoup.Context) -> float:
    return time.time()


@ledger.step
async def awaited(cx: recoup.Context) -> float:
    return time.time()


class Invoice(BaseModel):
    id: UUID
    total: Decimal
    due: datetime


INVOICE = Invoice(id=uuid4(), total=Decimal("19.90"), due=datetime(2026, 5, 1))
AS_JSON = INVOICE.model_dump(mode="json")


@ledger.step
def untyped(cx: recoup.Context) -> dict[str, str]:
    return AS_JSON


@ledger.step
def typed(cx: recoup.Context) -> Invoice:
    return INVOICE


@ledger.workflow
def in_turn(run: recoup.Run) -> float:
    """The median time of a step that returns a model, over that of one which returns the same as a dict."""
    times: dict[str, list[float]] = {"typed": [], "untyped": []}
    for number in range(STEPS):
        step: recoup.Step[[], object] = (typed, untyped)[number % 2]  # type: ignore[assignment]
        start = time.perf_counter()
        step.using(name=f"s{number}")(run)
        times[step.__name__].append(time.perf_counter() - start)
    return statistics.median(times["typed"]) / statistics.median(times["untyped"])


@ledger.workflow(wait=True)
def plain_gate(run: recoup.Run) -> float:
    run.approval("go", "Go?")
    return plain(run)


@ledger.workflow(wait=True)
async def async_gate(run: recoup.AsyncRun) -> float:
    await run.approval("go", "Go?")
    return await awaited(run)


@ledger.workflow
def plain_chain(run: recoup.Run, steps: int) -> None:
    for number in range(steps):
        plain.using(name=f"s{number}")(run)


@ledger.workflow
async def async_chain(run: recoup.AsyncRun, steps: int) -> None:
    for number in range(steps):
        await awaited.using(name=f"s{number}")(run)


async def command(*words: str) -> bytes:
    line = [str(COMMAND), *words, "--ledger", folder.name]
    return (await asyncio.to_thread(subprocess.run, line, check=True, capture_output=True)).stdout


async def wake(id: str, is_async: bool) -> tuple[float, float]:
    """Seconds until the next step starts: from the response's commit, and from starting its command."""
    host = asyncio.ensure_future(async_gate.run(id) if is_async else asyncio.to_thread(plain_gate.run, id))
    await anext(ledger.aio.gates())
    await asyncio.sleep(0.2)
    asked = time.time()
    await command("respond", f"{id}:1", "approve")
    woken, commits = await host, map(json.loads, (await command("export", id)).splitlines())
    recorded = next(commit["at"] for commit in commits if "respond" in commit["command"])
    return woken - recorded / 1000, woken - asked


async def main() -> None:
    for kind in ("plain", "async"):
        waits = [await wake(f"{kind}-{number}", kind == "async") for number in range(GATES)]
        for since, times in zip(("commit", "command"), zip(*waits, strict=True), strict=True):
            median, longest = 1000 * statistics.median(times), 1000 * max(times)
            print(f"{kind} host, from the {since}: median {median:.0f} ms, longest {longest:.0f} ms")
    chains: dict[str, Callable[[], Awaitable[object]]] = {
        "one plain run": lambda: asyncio.to_thread(plain_chain.run, "plain", STEPS),
        "one async run": lambda: async_chain.run("async", STEPS),
        f"{RUNS} async runs": lambda: asyncio.gather(
            *(async_chain.run(f"r{n}", STEPS // RUNS) for n in range(RUNS))
        ),
    }
    for name, chain in chains.items():
        start = time.perf_counter()
        await chain()
        print(f"{name}: {STEPS / (time.perf_counter() - start):.0f} steps a second")


with folder:
    asyncio.run(main())
    print(f"a typed step costs {in_turn.run('types'):.2f} times a plain one")
