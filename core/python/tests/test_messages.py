"""Sleeps, messages and final failures."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import PATIENCE, attempts, until

import recoup


def test_messages_are_taken_in_order_and_a_timeout_gives_none(each_store, face):
    @face.workflow()
    def chat(run):
        first = yield run.receive("user")
        yield run.sleep("10ms")
        second = yield run.receive("user")
        third = yield run.receive("user", timeout="10ms")
        return [first, second, third]

    with pytest.raises(recoup.Waiting, match="a message on user") as waiting:
        face(chat.run("r"))
    assert waiting.value.gates == face.ledger.inbox() == []
    assert [(wait.kind, wait.topic) for wait in waiting.value.waits_for] == [("message", "user")]

    sent = [
        face.ledger.send("r", "user", value, key=key) for value, key in [({"n": 1}, "a"), (2, "a"), (0, "b")]
    ]
    assert (sent, face.ledger.status("r").messages_held) == ([True, False, True], 2)
    assert face(chat.run("r")) == [{"n": 1}, 0, None]
    assert list(attempts(face.ledger, "r")) == ["receive-user", "sleep", "receive-user.2", "receive-user.3"]
    with pytest.raises(recoup.Ended):
        face.ledger.send("r", "user", 3)
    with pytest.raises(recoup.NoSuchRun):
        face.ledger.send("other", "user", 3)


def test_a_sleep_past_the_deadline_names_the_budget(face):
    @face.workflow()
    def nap(run):
        yield run.sleep("8d")

    with pytest.raises(recoup.Refused, match="budget `timeout` of 7d"):
        face(nap.run("r"))


def test_branches_that_could_swap_their_waits_must_name_them(ledger):
    @ledger.workflow
    async def both(run, named):
        async def branch(name):
            await run.sleep("1ms", name=name if named else None)

        await asyncio.gather(branch("a"), branch("b"))
        await asyncio.gather(run.sleep("1ms"), run.sleep("2ms"))

    with pytest.raises(recoup.Invalid, match="give each a `name`"):
        asyncio.run(both.run("unnamed", False))
    asyncio.run(both.run("named", True))
    assert set(attempts(ledger, "named")) == {"a", "b", "sleep", "sleep.2"}


def test_a_final_failure_is_the_same_on_every_pass(ledger):
    calls, caught = [], []

    @ledger.step(escalate=False, backoff="0s")
    def rank(cx):
        calls.append(cx.attempt)
        raise ConnectionError("refused")

    @ledger.step
    def fallback(cx):
        return cx.gaps

    @ledger.workflow
    def inner(run):
        return rank(run)

    @ledger.workflow
    def outer(run):
        try:
            inner(run)
        except recoup.StepFailed as failed:
            caught.append((str(failed), vars(failed)))
        gaps = fallback(run)
        run.approval("ok", "Go?")
        return gaps

    with pytest.raises(recoup.Waiting):
        outer.run("r")
    ledger.respond("r:1", "approve")
    assert (outer.run("r"), calls) == (["inner", "inner/rank"], [1, 2, 3])
    assert caught[0] == caught[1]
    facts = caught[0][1]
    assert (facts["step"], facts["origin"], facts["message"]) == (
        "inner",
        "inner/rank",
        "ConnectionError: refused",
    )


def test_doubt_reaches_a_person_whatever_escalate_says(face):
    @face.step(escalate=False, irreversible=True)
    def pay(cx):
        raise ConnectionError

    assert face.gate(pay, "r").diagnosis == "in-doubt"


@pytest.mark.parametrize("sibling", ["backs off", "works"])
def test_an_answered_branch_does_not_wait_for_its_sibling(ledger, sibling):
    async def main():
        went = asyncio.Event()

        @ledger.step(backoff="1h")
        async def other(cx):
            if sibling == "backs off":
                raise ConnectionError
            await went.wait()

        @ledger.step
        async def go(cx):
            went.set()

        @ledger.workflow
        async def both(run):
            async def approved():
                await run.approval("ok", "Go?")
                await go(run)

            await asyncio.gather(other(run), approved())

        driving = asyncio.create_task(both.run("r"))
        gate = await anext(ledger.aio.gates())
        await asyncio.sleep(0.1)
        await ledger.aio.respond(gate.id, "approve")
        await asyncio.wait_for(went.wait(), PATIENCE)
        driving.cancel()
        await asyncio.gather(driving, return_exceptions=True)

    asyncio.run(main())


def test_a_message_reaches_one_thread_while_another_sleeps(ledger):
    heard = []

    @ledger.workflow
    def both(run):
        with ThreadPoolExecutor() as pool:
            nap = pool.submit(run.sleep, "1h", name="nap")
            heard.append(run.receive("user"))
            nap.result()

    with ThreadPoolExecutor() as pool:
        driving = pool.submit(both.run, "r")
        until(lambda: "r" in ledger.unfinished() and len(ledger.status("r").waits_for) == 2)
        ledger.send("r", "user", "hello")
        until(lambda: heard)
        ledger.cancel("r")
        assert isinstance(driving.exception(), recoup.Ended)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="there are no task groups")
def test_a_final_failure_in_a_task_group_lets_the_other_steps_finish(ledger):
    async def main():
        began = asyncio.Event()

        @ledger.step(attempts=1, escalate=False)
        async def doomed(cx):
            await began.wait()
            raise ConnectionError

        @ledger.step(irreversible=True)
        async def pay(cx):
            began.set()
            await asyncio.sleep(0.3)

        @ledger.workflow
        async def both(run):
            try:
                async with asyncio.TaskGroup() as group:
                    group.create_task(doomed(run))
                    group.create_task(pay(run))
            except Exception as group:
                return [error.step for error in group.exceptions]

        return await both.run("r")

    assert asyncio.run(main()) == ["doomed"]


def test_an_error_does_not_wait_for_another_branchs_sleep(ledger):
    @ledger.workflow
    async def naps(run):
        await asyncio.gather(run.sleep("3d", name="short"), run.sleep("30d", name="long"))

    with pytest.raises(recoup.Refused, match="budget `timeout`"):
        asyncio.run(asyncio.wait_for(naps.run("r"), PATIENCE))
