"""Cost limits and pools."""

import asyncio
import random
import time
from pathlib import Path

import pytest
from conftest import command, until

import recoup


def test_a_step_that_charges_in_a_loop_is_stopped_and_a_grant_starts_it_again(face):
    calls = []

    @face.step(budget=recoup.Budget(cost=1))
    def ask(cx):
        calls.append((cx.attempt, cx.key))
        for _ in range(30):
            cx.charge(1)
        return "done"

    gate = face.gate(ask, "r")
    assert (gate.diagnosis, face.ledger.status("r").cost) == ("over-budget", 3)
    face.ledger.respond(gate.id, "grant", 100)
    assert face(ask.run("r")) == "done"
    assert (calls, face.ledger.status("r").cost) == ([calls[0]] * 2, 33)


def test_what_a_step_returns_after_it_was_stopped_for_cost_is_not_taken_for_its_result(ledger):
    @ledger.step(budget=recoup.Budget(cost=1))
    def ask(cx):
        cx.charge(2)
        with pytest.raises(recoup.OverBudget):
            cx.charge(1)
        return "part"

    with pytest.raises(recoup.Waiting, match="over-budget"):
        ask.run("r")


def test_an_irreversible_step_is_never_stopped_for_cost(ledger):
    @ledger.step(budget=recoup.Budget(cost=1), irreversible=True)
    def pay(cx):
        for _ in range(5):
            cx.charge(1)

    pay.run("r")
    assert ledger.status("r").cost == 5


@pytest.mark.parametrize("options", [{}, {"cost": 9}])
def test_the_calls_of_one_function_share_an_estimate(ledger, options):
    @ledger.step(**options)
    async def ask(cx, number):
        await asyncio.sleep(0.05)
        cx.charge(9)

    @ledger.workflow(budget=recoup.Budget(cost=20))
    async def batch(run):
        await asyncio.gather(*(ask.using(name=f"ask-{n}")(run, n) for n in range(6)))

    with pytest.raises(recoup.Waiting):
        asyncio.run(batch.run("r"))
    assert ledger.status("r").cost == 18


def test_a_tenants_pool_holds_across_runs_until_it_is_set_higher(each_store):
    ledger = recoup.open()

    @ledger.step(cost=4, pools=recoup.Pool("tenant-42", cost=10))
    def ask(cx):
        cx.charge(4)

    ask.run("a")
    ask.run("b")
    with pytest.raises(recoup.Waiting) as waiting:
        ask.run("c")
    assert (waiting.value.gate.pool, ledger.pools()[0].spent) == ("tenant-42", 8)
    assert ledger.set_pool(recoup.Pool("tenant-42", cost=12)) == ["c"]
    ask.run("c")
    assert (ledger.pools()[0].spent, ledger.inbox()) == (12, [])


@pytest.mark.parametrize(
    ("pool", "cause"),
    [
        (recoup.Pool("a", rate="fast"), "60/1m"),
        (recoup.Pool("a", per="day"), "no `cost`"),
        ("unknown", "there is no pool unknown"),
    ],
)
def test_a_mistake_in_a_pool_is_named_before_its_step_runs(ledger, pool, cause):
    with pytest.raises(recoup.Invalid, match=cause):
        ledger.step(name="ask", pools=pool)(lambda cx: pytest.fail("it ran")).run("r")


CROWD = """
    pool = recoup.Pool("shared", cost=1200, concurrency=6, rate="60/200ms")
    log = os.open("log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    @ledger.step(cost=1, pools=pool, attempts=20, backoff="0s")
    async def work(cx):
        began = time.time()
        await asyncio.sleep(0.005)
        os.write(log, f"{began} {time.time()}\\n".encode())
        cx.charge(1)

    async def one(id, turns):
        async with turns:
            while True:
                try:
                    return await work.run(id)
                except recoup.Waiting:
                    return
                except recoup.Driven:
                    await asyncio.sleep(0.1)

    async def main():
        turns = asyncio.Semaphore(20)
        await asyncio.gather(*(one(f"pNUMBER-{n}", turns) for n in range(200)))

    asyncio.run(main())
"""


def test_a_pool_holds_for_eight_processes_that_are_killed_at_random(each_store, host):
    def start(number):
        return host(CROWD.replace("NUMBER", str(number)))

    def done():
        return Path("log").read_text().splitlines() if Path("log").exists() else []

    ledger = recoup.open()
    rng = random.Random(17)
    crowd = [start(number) for number in range(8)]
    for mark in range(50, 1000, 100):
        until(lambda mark=mark: len(done()) >= mark)
        time.sleep(rng.random() / 50)
        number = rng.randrange(8)
        crowd[number].kill()
        crowd[number].wait()
        crowd[number] = start(number)
    for process in crowd:
        assert (process.communicate(timeout=240)[1], process.returncode) == ("", 0)

    work = sorted(tuple(map(float, line.split())) for line in done())
    (pool,) = ledger.pools()
    assert (pool.spent, pool.reserved, pool.running) == (1200, 0, 0)
    assert 1200 - 10 * 6 <= len(work) <= 1200
    assert max(sum(start <= at < end for start, end in work) for at, _ in work) <= 6
    assert min(later[0] - first[0] for first, later in zip(work, work[60:], strict=False)) >= 0.2
    assert len(ledger.inbox()) == 1
    command("fsck")
