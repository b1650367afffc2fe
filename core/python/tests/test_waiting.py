"""Time limits, cancellation, and waiting at gates."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from itertools import islice

import pytest
from conftest import longer_and_longer, until

import recoup


def test_a_time_limit_cancels_an_async_step_and_asks_a_plain_one(ledger):
    began = []
    ended = []

    async def hang(cx):
        began.append(cx.attempt)
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            ended.append(cx.attempt)

    @ledger.step(timeout="20ms")
    def dawdle(cx):
        return until(lambda: cx.interrupted)

    # A task that is cancelled before it has begun has nothing to clean up.
    for limit in longer_and_longer(20):
        began.clear()
        ended.clear()
        step = ledger.step(timeout=[f"{limit}ms", f"{2 * limit}ms"], backoff="0s")(hang)
        with pytest.raises(recoup.Waiting, match="timeout"):
            asyncio.run(step.run(f"a{limit}"))
        if len(began) >= 2:
            break
    assert ended == [1, 2]
    with pytest.raises(recoup.Waiting, match="timeout"):
        dawdle.run("b")


def test_a_cancelled_task_leaves_the_run_free(ledger):
    async def main():
        started = asyncio.Event()

        @ledger.step(backoff="0s")
        async def hang(cx):
            if cx.attempt == 1:
                await cx.charge_async(0.5)
                started.set()
                await asyncio.Event().wait()
            return cx.attempt

        task = asyncio.create_task(hang.run("r"))
        await started.wait()
        assert ledger.status("r").cost == 0.5
        with pytest.raises(recoup.Driven):
            await hang.run("r")
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return await hang.run("r")

    assert asyncio.run(main()) == 2


def test_a_task_may_be_cancelled_at_any_moment(ledger):
    @ledger.step(backoff="0s")
    async def quick(cx):
        await asyncio.sleep(0.001)
        return cx.run

    async def main():
        for n in range(60):
            task = asyncio.create_task(quick.run(f"r{n}"))
            await asyncio.sleep(n * 0.0003)
            task.cancel()
            await asyncio.wait([task])
            assert await quick.run(f"r{n}") == f"r{n}"

    asyncio.run(main())


def test_waiting_holds_neither_the_gil_nor_the_loop(face, ledger):
    @face.step(attempts=1, wait=True)
    def ask(cx):
        return cx.instructions[0]

    def answer():
        ledger.respond(until(ledger.inbox)[0].id, "instruct", "go on")

    async def beside():
        # The answer comes from the waiting run's own loop, and through the blocking call.
        task = asyncio.create_task(ask.run("r"))
        await asyncio.to_thread(until, ledger.inbox)
        answer()
        return await task

    if face.is_async:
        assert asyncio.run(beside()) == "go on"
    else:
        threading.Thread(target=answer).start()
        assert ask.run("r") == "go on"


def test_tiers_are_signalled_in_turn(face, ledger):
    told = []

    def broken(gate):
        if not told:
            told.append("failed")
            raise OSError("no pager")
        told.append(gate.tier)

    async def answer(gate):
        told.append(gate.tier)
        await ledger.aio.respond(gate.id, "retry")

    second = answer if face.is_async else lambda gate: asyncio.run(answer(gate))

    @face.step(attempts=1, wait=True, tiers=[recoup.Tier("10ms", broken), recoup.Tier("1h", second)])
    def ask(cx):
        return cx.responses[0].kind

    assert (face(ask.run("r")), told) == ("retry", ["failed", 1, 2])


def test_a_subscriber_hears_of_open_gates_and_of_new_ones(face, ledger):
    @ledger.workflow(wait=True)
    def ask(run):
        run.approval("first", "Go?")
        run.approval("second", "Really?")

    def approve(gate):
        ledger.respond(gate.id, "approve")
        return gate.step

    async def listen():
        async with aclosing(ledger.aio.gates()) as gates:
            return [approve(await anext(gates)) for _ in range(2)]

    host = threading.Thread(target=ask.run, args=["r"], daemon=True)
    host.start()
    until(ledger.inbox)
    heard = face(listen()) if face.is_async else [approve(gate) for gate in islice(ledger.gates(), 2)]
    host.join()
    assert heard == ["first", "second"]


def test_a_workflow_that_stays_through_its_gates_is_called_once(face):
    passes = []
    tier = recoup.Tier("1h", lambda gate: face.ledger.respond(gate.id, "approve"))

    @face.workflow(wait=True, tiers=[tier])
    def ask(run):
        passes.append(run.id)
        for number in range(20):
            yield run.approval(f"ask{number}", "Go on?")

    face(ask.run("r"))
    assert passes == ["r"]


def test_items_that_are_taken_a_few_at_a_time_do_not_stand_behind_those_at_gates(ledger):
    told = []

    def answer_once_all_have_asked(gate):
        told.append(gate.id)
        for id in told if len(told) == 5 else []:
            ledger.respond(id, "approve")

    @ledger.workflow(wait=True, tiers=[recoup.Tier("1h", answer_once_all_have_asked)])
    def ask(run):
        with ThreadPoolExecutor(2) as pool:
            asked = [pool.submit(run.approval, f"ask{number}", "Go on?") for number in range(5)]
        return [each.result() for each in asked]

    assert ask.run("r") == [None] * 5
