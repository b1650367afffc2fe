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
from pathlib import Path

import recoup

COMMAND = Path(sys.executable).with_name("recoup")
GATES, STEPS, RUNS = 30, 3200, 64

folder = tempfile.TemporaryDirectory(dir=".")
ledger = recoup.open(folder.name)


@ledger.step
def plain(cx: recoup.Context) -> float:
    return time.time()


@ledger.step
async def awaited(cx: recoup.Context) -> float:
    return time.time()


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
