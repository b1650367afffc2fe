"""How soon a waiting host wakes, and how many no-op steps it makes a second.

Install the package, and run this in a folder on the disk to be measured.
"""

import asyncio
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


async def wake(id: str, is_async: bool) -> float:
    """Seconds from starting `recoup respond` in another process to the start of the next step."""
    host = asyncio.ensure_future(async_gate.run(id) if is_async else asyncio.to_thread(plain_gate.run, id))
    await anext(ledger.aio.gates())
    await asyncio.sleep(0.2)
    asked = time.time()
    respond = [str(COMMAND), "respond", f"{id}:1", "approve", "--ledger", folder.name]
    await asyncio.to_thread(subprocess.run, respond, check=True, capture_output=True)
    return await host - asked


async def main() -> None:
    for kind in ("plain", "async"):
        waits = [1000 * await wake(f"{kind}-{number}", kind == "async") for number in range(GATES)]
        print(f"{kind} host wakes: median {statistics.median(waits):.0f} ms, longest {max(waits):.0f} ms")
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
