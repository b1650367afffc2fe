"""An asyncio agent that writes a function. It learns from its tests, and asks for what it lacks.

The "model" is a few lines of Python, so this runs with no account.
"""

import asyncio
import tempfile

import recoup

folder = tempfile.TemporaryDirectory()
ledger = recoup.open(folder.name)


async def model(task: str, critique: str | None) -> str:
    await asyncio.sleep(0.01)
    return "def mean(xs): return sum(xs) / len(xs)" + (" if xs else 0" if critique else "")


def run_tests(patch: str) -> None:
    exec(patch + "\nassert mean([1, 3]) == 2\nassert mean([]) == 0", {})


@ledger.step(attempts=3, backoff="10ms", verify=run_tests)
async def fix(cx: recoup.Context, task: str) -> str:
    if "repo" not in cx.inputs:
        raise recoup.DataGap(missing=["repo"])
    print(f"attempt {cx.attempt}, iteration {cx.iteration}: {cx.critique or 'first draft'}")
    patch = await model(task, cx.critique)
    cx.charge(0.02)
    return patch


async def main() -> None:
    try:
        await fix.run("pr-812", task="write mean()")
    except recoup.Waiting as waiting:
        print(waiting)
        # A person would do this, here or with `recoup respond`, and perhaps days later.
        await ledger.aio.respond(waiting.gate.id, "provide", {"repo": "acme/stats"})
    print(await fix.run("pr-812", task="write mean()"))
    print("cost:", (await ledger.aio.status("pr-812")).cost)


with folder:
    asyncio.run(main())
