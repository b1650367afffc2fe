"""Runs of several steps."""

import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import attempts, until

import recoup


@pytest.fixture
def echo(ledger):
    @ledger.step(backoff="0s")
    def echo(cx, value):
        return value

    return echo


def test_an_approval_waits_and_the_run_goes_on_from_the_top(ledger, echo):
    @ledger.workflow
    def release(run, version):
        notes = echo(run, f"notes for {version}")
        try:
            run.approval("ship-it", "Publish?", show=notes)
        except Exception:
            pytest.fail("a halt is no ordinary exception")
        return echo.using(name="publish")(run, [run.id, notes])

    with pytest.raises(recoup.Waiting) as waiting:
        release.run("r", "1.0")
    gate = waiting.value.gate
    assert (gate.message, gate.artifacts) == ("Publish?", "notes for 1.0")
    ledger.respond(gate.id, "approve")
    assert release.run("r", "1.0") == ["r", "notes for 1.0"]
    assert attempts(ledger, "r")["echo"] == 1


def test_a_sub_workflow_regenerates_until_the_breaker_trips(face, ledger, echo):
    @face.step()
    def build(cx):
        raise OSError(f"no linker at {object()!r}")

    async def inner_async(run):
        return [await echo(run, 1), await build(run)]

    def inner_plain(run):
        return [echo(run, 1), build(run)]

    async def outer_async(run):
        return await inner(run)

    inner = ledger.workflow(name="inner", backoff="0s", generations=3)(
        inner_async if face.is_async else inner_plain
    )
    outer = ledger.workflow(name="outer")(outer_async if face.is_async else lambda run: inner(run))
    gate = face.gate(outer, "r")
    assert (gate.step, gate.diagnosis, gate.state) == ("inner", "deterministic", "parked")
    assert attempts(ledger, "r") == {"inner": 2, "inner/echo": 2, "inner/build": 4}


def test_a_rejection_undoes_work_latest_first(face):
    undone = []

    def define(ledger, undo):
        book = ledger.step(name="book", compensate=undo)(lambda cx, what: what)

        def plain(run):
            book(run, 10**30)
            book.using(name="hotel")(run, "room")
            run.approval("go", "Go?")

        async def awaiting(run):
            await book(run, 10**30)
            await book.using(name="hotel")(run, "room")
            await run.approval("go", "Go?")

        workflow = ledger.workflow(name="trip", budget=recoup.Budget(backoff="0s"))
        return workflow(awaiting if face.is_async else plain)

    def undo(work):
        undone.append((work.step, work.artifact, work.attempt))
        assert len(undone) > 1

    trip = define(face.ledger, undo)
    face.ledger.respond(face.gate(trip, "r").id, "reject")
    with pytest.raises(recoup.NeedsCompensator, match="book"):
        face(define(recoup.open(), None).run("r"))
    with pytest.raises(recoup.Ended, match="rejected"):
        face(trip.run("r"))
    assert undone == [("hotel", "room", 1), ("hotel", "room", 2), ("book", 10**30, 1)]
    with pytest.raises(recoup.Invalid, match="different compensators"):
        define(face.ledger, lambda work: None)


async def gathered(*steps):
    return await asyncio.gather(*steps)


async def grouped(*steps):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(step) for step in steps]
    return [task.result() for task in tasks]


async def swallowed(*steps):
    values = await asyncio.gather(*steps, return_exceptions=True)
    return [value for value in values if not isinstance(value, BaseException)]


@pytest.mark.parametrize("join", [gathered, swallowed] + [grouped] * (sys.version_info >= (3, 11)))
def test_a_gate_in_one_task_costs_the_others_nothing(ledger, join):
    @ledger.step
    async def slow(cx):
        await asyncio.to_thread(until, ledger.inbox)
        await asyncio.sleep(0.05)
        return "slow"

    @ledger.workflow
    async def both(run):
        return await join(run.approval("ask", "Go?"), slow(run))

    with pytest.raises(recoup.Waiting):
        asyncio.run(both.run("r"))
    ledger.respond("r:1", "approve")
    assert asyncio.run(both.run("r")) == [None, "slow"]
    assert attempts(ledger, "r")["slow"] == 1


def test_plain_steps_run_at_once_on_threads(ledger):
    together = threading.Barrier(3, timeout=60)

    @ledger.step(attempts=1)
    def meet(cx, n):
        together.wait()
        return n

    @ledger.workflow
    def pooled(run):
        with ThreadPoolExecutor(3) as pool:
            return list(pool.map(lambda n: meet.using(name=f"meet-{n}")(run, n), range(3)))

    @ledger.workflow
    async def looped(run):
        return await asyncio.gather(*(meet.using(name=f"meet-{n}")(run, n) for n in range(3)))

    assert pooled.run("a") == asyncio.run(looped.run("b")) == [0, 1, 2]


def test_cancelling_waits_for_a_step_on_a_thread(ledger):
    seen = []

    @ledger.step
    def dawdle(cx):
        seen.append("started")
        seen.append(until(lambda: cx.interrupted))

    @ledger.workflow
    async def outer(run):
        await dawdle(run)

    async def main():
        task = asyncio.create_task(outer.run("r"))
        await asyncio.to_thread(until, lambda: seen)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled(), list(seen)

    assert asyncio.run(main()) == (True, ["started", True])


def test_many_runs_share_a_loop_and_no_thread(ledger):
    async def main():
        arrived = []
        everyone = asyncio.Event()
        before = threading.active_count()

        @ledger.step
        async def meet(cx, n):
            arrived.append(threading.active_count())
            if len(arrived) == 200:
                everyone.set()
            await everyone.wait()
            return n

        assert await asyncio.gather(*(meet.run(f"r{n}", n) for n in range(200))) == list(range(200))
        assert max(arrived) <= before

    asyncio.run(main())


def test_a_graceful_stop_spends_no_budget(ledger, echo):
    def define(ledger):
        first = ledger.step(name="first")(lambda cx: ledger.stop())
        return ledger.workflow(name="two")(lambda run: [first(run), echo(run, 2)])

    with pytest.raises(recoup.Stopped):
        define(ledger).run("r")
    again = recoup.open()
    assert define(again).run("r") == [None, 2]
    assert attempts(again, "r") == {"first": 1, "echo": 1}


def test_a_changed_host_never_gets_another_steps_value(ledger, echo):
    def version(*names):
        def body(run):
            values = {
                name: echo.using(name=name, ignore="value")(run, f"{name} of {len(names)}") for name in names
            }
            run.approval("go", "Go?")
            return values

        return ledger.workflow(name="host")(body)

    with pytest.raises(recoup.Waiting):
        version("a", "b", "c").run("r")
    with pytest.raises(recoup.Invalid, match="two steps are named a"):
        version("a", "a").run("r")
    with pytest.raises(recoup.Refused, match="go was recorded as"):
        version("go").run("r")
    with pytest.raises(recoup.Invalid, match="go has started and not completed"):
        ledger.workflow(name="host")(lambda run: None).run("r")
    ledger.respond("r:1", "approve")
    values = version("new", "c", "a", "end").run("r")
    assert values == {"new": "new of 4", "c": "c of 3", "a": "a of 3", "end": "end of 4"}


def test_an_error_between_steps_reaches_the_caller_and_spends_nothing(ledger, echo):
    faults = [lambda run: 1 / 0, lambda run: {1}, lambda run: "fine"]

    @ledger.workflow
    def shaky(run):
        echo(run, 1)
        return faults.pop(0)(run)

    with pytest.raises(ZeroDivisionError):
        shaky.run("r")
    with pytest.raises(recoup.Invalid, match="workflow's value cannot be stored"):
        shaky.run("r")
    assert (shaky.run("r"), attempts(ledger, "r")) == ("fine", {"echo": 1})


def test_a_step_inside_a_step_is_refused(ledger, echo):
    @ledger.workflow
    def nested(run):
        return ledger.step(name="outer", attempts=1)(lambda cx: echo(run, 1))(run)

    with pytest.raises(recoup.Waiting, match="echo was called inside another step"):
        nested.run("r")


def test_an_accepted_gap_is_none_and_is_seen_downstream(ledger):
    @ledger.step
    def fetch(cx):
        raise recoup.DataGap("nothing for May", missing="orders")

    @ledger.workflow
    def report(run):
        return [fetch(run), ledger.step(name="write")(lambda cx: cx.gaps)(run)]

    with pytest.raises(recoup.Waiting):
        report.run("r")
    ledger.respond("r:1", "accept-gap")
    assert report.run("r") == [None, ["fetch"]]


def test_every_pass_and_attempt_sees_the_arguments_as_they_were_first_given(ledger):
    @ledger.step(backoff="0s")
    def drain(cx, queue):
        taken = [queue.popitem() for _ in range(len(queue))]
        if cx.attempt == 1:
            raise OSError("down")
        return taken

    @ledger.workflow
    def flow(run, queue):
        taken = drain(run, queue)
        run.approval("ok", "?")
        return taken, list(queue)

    with pytest.raises(recoup.Waiting):
        flow.run("r", {"b": 1, "a": 2})
    ledger.respond("r:1", "approve")
    assert flow.run("r", {"a": 2, "b": 1}) == [[["a", 2], ["b", 1]], ["b", "a"]]


def test_no_step_starts_while_a_halt_is_on_its_way_out(ledger):
    ran = []
    note = ledger.step(lambda cx: ran.append(cx.step))

    @ledger.workflow
    def guarded(run):
        try:
            run.approval("ok", "?")
        finally:
            note.using(name="tidy")(run)

    @ledger.workflow
    async def in_turn(run):
        turn = asyncio.Semaphore(1)

        async def one(step):
            async with turn:
                await step()

        steps = [lambda: run.approval("ok", "?"), lambda: note.using(name="pay", irreversible=True)(run)]
        tasks = [asyncio.create_task(one(step)) for step in steps]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        tasks[1].cancel()
        await asyncio.gather(*tasks)

    for id, start in {"a": guarded.run, "b": lambda id: asyncio.run(in_turn.run(id))}.items():
        with pytest.raises(recoup.Waiting):
            start(id)
        assert [step.path for step in ledger.status(id).steps] == ["ok"]
        ledger.respond(f"{id}:1", "approve")
        start(id)
    assert ran == ["tidy", "pay"]


def test_plain_steps_of_an_async_run_do_not_queue_once_they_are_charged(ledger):
    together = threading.Barrier(40, timeout=60)
    meet = ledger.step(attempts=1)(lambda cx: together.wait())

    @ledger.workflow
    async def crowd(run):
        return await asyncio.gather(*(meet.using(name=f"s{n}")(run) for n in range(40)))

    assert sorted(asyncio.run(crowd.run("r"))) == list(range(40))


def test_secrets_are_masked_in_questions_and_in_the_arguments_of_inner_steps(ledger):
    @ledger.step(attempts=1)
    def call(cx, password):
        raise KeyError(password)

    @ledger.workflow
    def flow(run, api_key):
        run.approval("ok", f"Use {api_key}?")
        call(run, "hush'in\"ner")

    for message in ["Use [secret]?", "KeyError: '[secret]'"]:
        with pytest.raises(recoup.Waiting) as waiting:
            flow.run("r", "hush-input")
        assert waiting.value.gate.message == message
        ledger.respond("r:1", "approve")
