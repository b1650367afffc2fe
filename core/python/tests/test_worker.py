"""`ledger.serve()`, and the handles of the runs that it drives."""

import asyncio
import threading
import time
from pathlib import Path

import pytest
from conftest import PATIENCE, attempts, command, until

import recoup


def test_a_worker_drives_a_run_through_every_kind_of_wait(each_store, face):
    ledger = face.ledger
    told = []

    @face.step()
    def greet(cx, name):
        return f"hello {name}"

    @face.workflow(tiers=[recoup.Tier("1h", told.append)])
    def chat(run, greeting):
        name = yield run.receive("name")
        yield run.sleep("300ms")
        yield run.approval("ok", "Go?")
        return [greeting, (yield greet(run, name))]

    handle = face(chat.start("r", "hi"))
    assert face(handle.status()).undriven == "queued"
    with pytest.raises(TimeoutError):
        face(handle.result(timeout=0.01))
    with ledger.serve():
        until(lambda: ledger.status("r").undriven == "listening")
        command("send", "r", "name", "Ada")
        command("respond", until(lambda: told)[0].id, "approve")
        assert face(handle.result(PATIENCE)) == ["hi", "hello Ada"]
    face(chat.start("r", "hi"))
    with pytest.raises(recoup.OtherInputs):
        face(chat.start("r", "bye"))
    assert face(chat.run("r", "hi")) == ["hi", "hello Ada"]


def test_runs_that_wait_hold_no_thread_and_no_file(ledger):
    @ledger.workflow
    def nap(run):
        run.sleep("3d")

    def held():
        return threading.active_count(), len(list(Path("/proc/self/fd").iterdir()))

    # Earlier tests in this process may have left some.
    threads, files = held()
    with ledger.serve(runs=4):
        handles = [nap.start(f"r{number}") for number in range(100)]
        until(lambda: all(handle.status().undriven == "resting" for handle in handles))
        until(lambda: held()[0] <= threads + 2)
        assert held()[1] < files + 40


def test_a_caller_that_is_cancelled_costs_the_run_nothing(ledger):
    async def main():
        began, release = asyncio.Event(), asyncio.Event()

        @ledger.step
        async def answer(cx):
            began.set()
            await release.wait()
            return cx.attempt

        async def request():
            return await (await answer.start("r")).result()

        async with ledger.serve():
            browser = asyncio.create_task(request())
            await began.wait()
            browser.cancel()
            await asyncio.gather(browser, return_exceptions=True)
            release.set()
            return await request()

    assert asyncio.run(main()) == 1


def test_leaving_serve_lets_the_running_attempt_finish_and_starts_no_other(ledger):
    async def main():
        began, release = asyncio.Event(), asyncio.Event()

        @ledger.step
        async def slow(cx):
            began.set()
            await release.wait()

        @ledger.workflow
        async def two(run):
            await slow(run)
            await slow.using(name="next")(run)

        async with ledger.serve():
            handle = await two.start("r")
            await began.wait()
            asyncio.get_running_loop().call_later(0.05, release.set)
        assert [(step.path, step.status) for step in (await handle.status()).steps] == [("slow", "completed")]
        async with ledger.serve():
            await handle.result(PATIENCE)

    asyncio.run(main())
    assert attempts(ledger, "r") == {"slow": 1, "next": 1}


@pytest.mark.parametrize("error", [KeyError("plan"), SystemExit(1)])
def test_a_workflow_that_keeps_raising_parks(face, error, caplog):
    passes = []

    @face.workflow(budget=recoup.Budget(backoff="0s"))
    def broken(run):
        passes.append(run.id)
        if len(passes) <= 3:
            raise error
        yield run.sleep("0s")

    face(broken.start("r"))
    with face.ledger.serve():
        [gate] = until(face.ledger.inbox)
        assert (len(passes), gate.state, gate.diagnosis) == (3, "parked", "exception")
        face.ledger.respond(gate.id, "retry")
        until(lambda: face.ledger.status("r").status == "completed")
    assert type(error).__name__ in caplog.text


def test_a_workflow_that_keeps_killing_its_worker_parks(ledger, host):
    source = """
        @ledger.workflow
        def poison(run):
            os._exit(9)

        with ledger.serve():
            poison.start("r")
            print(next(ledger.gates()).why)
    """
    exits = [host(source) for _ in range(3)]
    assert [worker.wait(PATIENCE) for worker in exits] == [9, 9, 9]
    assert "died 3 times in a row" in host(source).communicate(timeout=PATIENCE)[0]


def test_a_function_that_a_worker_could_mistake_is_not_started(ledger):
    @ledger.workflow(name="chat")
    def one(run):
        pass

    with pytest.raises(recoup.Invalid, match="would not find"):
        one.using(name="other").start("r")

    @ledger.step
    def pay(cx):
        pass

    with pytest.raises(recoup.Invalid, match="would not see attempts, irreversible from `using`"):
        pay.using(irreversible=True, attempts=1).start("r")

    @ledger.workflow(name="chat")
    def another(run):
        pass

    with pytest.raises(recoup.Invalid, match="two functions are named chat"):
        one.start("r")
    assert ledger.unfinished() == []


def test_200_runs_ride_out_an_outage_with_no_gate_and_no_attempt_spent(each_store, ledger):
    """With every default, and by the real clock."""
    back_at = time.monotonic() + 30

    @ledger.step
    async def ask(cx):
        if time.monotonic() < back_at:
            raise recoup.Unavailable("HTTP 503")
        return cx.attempt

    async def main():
        async with ledger.serve():
            handles = await asyncio.gather(*(ask.start(f"r{number}") for number in range(200)))
            return await asyncio.gather(*(handle.result(3 * PATIENCE) for handle in handles))

    assert asyncio.run(main()) == [1] * 200
    assert all(ledger.status(f"r{number}").steps[0].waits > 0 for number in range(200))
