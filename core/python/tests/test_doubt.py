"""Who may say that work landed, and what a failure or a late result counts as."""

import asyncio
import builtins
import signal
import threading

import pytest
from conftest import PATIENCE, attempts, longer_and_longer, until

import recoup
from recoup import DataGap, Deterministic, Failure

pytestmark = pytest.mark.usefixtures("each_store")
with_groups = pytest.mark.skipif(not hasattr(builtins, "ExceptionGroup"), reason="Python 3.10 has no groups")


def group(*members):
    return builtins.BaseExceptionGroup("several", members)


def raising(error):
    def function(*_):
        raise error

    return function


def job(face, door, **options):
    """A workflow of one job, whose second engine would do the work again."""
    engines = recoup.Engines()
    engines.door("first", timeout=options.pop("timeout", "1m"))(door)
    engines.door("second")(lambda call: "again")

    @face.workflow()
    def flow(run):
        terms = {"engine": ["first", "second"], "engines": engines, "folder": None}
        return (yield run.dispatch("job", "go", **terms, **options))

    return flow


def test_a_verifier_cannot_say_that_nothing_landed(face, ledger):
    for number, kind in enumerate([Failure, DataGap, Deterministic]):
        verify = raising(kind("the checker is down", committed=False))
        pay = face.step(name="pay", irreversible=True, verify=verify)(lambda cx: "paid")
        flow = job(face, lambda call: "paid", irreversible=True, verify=verify)
        for id, start in {f"step-{number}": pay, f"job-{number}": flow}.items():
            assert (face.gate(start, id).diagnosis, *attempts(ledger, id).values()) == ("in-doubt", 1)


def test_a_fix_carries_data_and_an_instruction(face, ledger):
    @face.step(irreversible=True)
    def pay(cx):
        return cx.inputs["account"], cx.instructions, [(r.text, r.instruction, r.names) for r in cx.responses]

    gate = face.gate(pay, "r")
    assert gate.offers == ["confirm", "fixed", "reject"]
    with pytest.raises(recoup.NotOffered):
        ledger.respond(gate.id, "instruct", "hold on")
    with pytest.raises(recoup.Invalid, match="only fixed can carry"):
        ledger.respond(gate.id, "confirm", data={"account": "7"})
    with pytest.raises(recoup.Invalid, match="data takes a dict of str"):
        ledger.respond(gate.id, "fixed", "it bounced", data={"account": 7})
    responder = ledger.aio if face.is_async else ledger
    face(responder.respond(gate.id, "fixed", "it bounced", data={"account": "7"}, instruction="gently"))
    assert face(pay.run("r")) == ["7", ["gently"], [["it bounced", "gently", ["account"]]]]


@pytest.mark.parametrize(
    ("kind", "words"),
    [("def", "cx.landed()"), ("async def", "cx.landed()"), ("async def", "await cx.landed_async()")],
)
def test_the_word_that_work_landed_outlives_the_process(host, kind, words):
    source = f"""
        @ledger.step(backoff="0s")
        {kind} send(cx):
            {words}
            os.kill(os.getpid(), signal.SIGKILL)

        try:
            asyncio.run(send.run("r"))
        except recoup.Waiting as waiting:
            print(waiting.gate.diagnosis)
    """
    assert host(source).wait(PATIENCE) == -signal.SIGKILL
    assert host(source).communicate(timeout=PATIENCE) == ("in-doubt\n", "")


def test_work_that_landed_cannot_be_taken_back(face):
    @face.step()
    def send(cx):
        cx.landed()
        raise Failure("down", committed=False)

    assert face.gate(send, "r").diagnosis == "in-doubt"


@with_groups
def test_a_group_keeps_the_facts_of_its_members(face, ledger):
    safe = Failure(committed=False)
    landed = Failure(committed=True)
    cases = [
        (group(OSError(), group(safe, landed)), False, "in-doubt", 1),
        (group(safe, group(safe)), True, "transient", 2),
        (group(safe, OSError()), True, "in-doubt", 1),
        (group(OSError(), Deterministic()), False, "deterministic", 1),
        (group(OSError(), recoup.Invalid()), False, "deterministic", 1),
        # The longer wait would end after the run's deadline.
        (group(Failure(retry_after="1ms"), Failure(retry_after="2h")), False, "transient", 1),
        (
            group(Deterministic(), DataGap(missing="a"), group(DataGap(missing=["a", "b"]))),
            False,
            "data-gap",
            1,
        ),
    ]
    for number, (error, irreversible, diagnosis, spent) in enumerate(cases):
        step = face.step(attempts=2, irreversible=irreversible, budget=recoup.Budget(timeout="1h"))
        gate = face.gate(step(raising(error)), f"r{number}")
        assert (gate.diagnosis, *attempts(ledger, gate.run).values()) == (diagnosis, spent), error.exceptions
    assert gate.missing == ["a", "b"]


@with_groups
def test_doors_and_verifiers_keep_the_facts_of_a_group(face):
    landed = raising(group(OSError(), group(Failure(committed=True))))
    starts = [
        face.step(name="send", verify=landed)(lambda cx: "sent"),
        job(face, landed),
        job(face, lambda call: "sent", verify=landed),
    ]
    for number, start in enumerate(starts):
        assert face.gate(start, f"r{number}").diagnosis == "in-doubt"
    safe = raising(group(Failure(committed=False)))
    assert face(job(face, safe, irreversible=True).run("safe")) == "again"


@with_groups
def test_an_exception_that_comes_out_with_a_halt_is_recorded(ledger):
    @ledger.workflow
    def flow(run):
        try:
            run.approval("ok", "?")
        except recoup.Halt as halt:
            raise group(halt, KeyError("lost")) from None

    with pytest.raises(builtins.BaseExceptionGroup):
        flow.run("r")
    assert {gate.diagnosis for gate in ledger.inbox()} == {"approval", "exception"}


def test_a_flawed_fact_does_not_hide_that_work_landed(face):
    flaws = [{"retry_after": "soon"}, {"retry_after": float("nan")}, {"state": object()}, {"missing": None}]
    for number, flaw in enumerate(flaws):
        for committed, diagnosis in [(True, "in-doubt"), (0, "in-doubt"), (None, "data-gap")]:
            step = face.step()(raising(DataGap("down", committed=committed, signature=404, **flaw)))
            gate = face.gate(step, f"{committed}-{number}")
            assert (gate.diagnosis, gate.message[:4], gate.signature) == (diagnosis, "down", "404")
            assert ("`retry_after` is not" in gate.message) == ("retry_after" in flaw)
    for number, flaw in enumerate([{"tokens": -1}, {"cost": object()}]):
        flow = job(face, lambda call, flaw=flaw: recoup.Report("died", committed=True, **flaw))
        assert face.gate(flow, f"job-{number}").diagnosis == "in-doubt"


def test_a_misuse_of_recoup_is_deterministic(face, ledger):
    echo = ledger.step(name="echo")(lambda cx, value: value)
    mistakes = [
        (lambda cx: cx.charge(-1), "deterministic", 1),
        (lambda cx: cx.charge("1"), "deterministic", 1),
        (lambda cx: echo(cx, 1), "deterministic", 1),
        (lambda cx: echo.run("inner"), "deterministic", 1),
        (lambda cx: echo.using(atempts=1), "deterministic", 1),
        (lambda cx: ledger.status("nobody"), "deterministic", 1),
        (lambda cx: len(5), "transient", 2),
    ]
    for number, (mistake, diagnosis, spent) in enumerate(mistakes):
        step = face.step(name="wrong", attempts=2)(mistake)
        gate = face.gate(step, f"r{number}")
        assert (gate.diagnosis, attempts(ledger, gate.run)) == (diagnosis, {"wrong": spent}), gate.message

    @face.workflow()
    def nested(run):
        yield ledger.step(name="outer")(lambda cx: asyncio.run(echo(run, 1)))(run)

    checked = face.step(name="checked", verify=lambda _: ledger.status("nobody"))(lambda cx: 1)
    assert [face.gate(start, start.__name__).diagnosis for start in (nested, checked)] == [
        "deterministic"
    ] * 2
    assert face.gate(job(face, lambda call: call.context.charge(-1)), "job").diagnosis == "deterministic"
    assert ledger.status("job").steps[0].chain[0].ending == "door-sick"


@pytest.mark.parametrize(("irreversible", "diagnosis"), [(False, "timeout"), (True, "in-doubt")])
def test_a_result_that_comes_after_the_stop_does_not_count(face, ledger, irreversible, diagnosis):
    def dawdle(cx):
        return until(lambda: cx.interrupted)

    def vouch(cx):
        raise Failure(str(dawdle(cx)), committed=False)

    def door(call):
        return recoup.Report("finished", result=dawdle(call.context))

    step = face.step(timeout="20ms", irreversible=irreversible)
    for id, late in {"value": step(dawdle), "failure": step(vouch)}.items():
        assert (face.gate(late, id).diagnosis, *attempts(ledger, id).values()) == (diagnosis, 1)
    flow = job(face, door, timeout="20ms", irreversible=irreversible, attempts=1)
    assert face.gate(flow, "job").diagnosis == diagnosis


@pytest.mark.parametrize("kind", ["step", "door"])
@pytest.mark.parametrize("on_a_thread", [False, True])
def test_a_result_that_came_in_time_counts_though_the_loop_was_busy(ledger, kind, on_a_thread):
    was_in_time = threading.Event()

    async def main(limit):
        loop = asyncio.get_running_loop()
        busy = threading.Event()

        def hog(cx):
            busy.set()
            until(lambda: cx.interrupted)

        def plain(given):
            cx = getattr(given, "context", given)
            loop.call_soon_threadsafe(hog, cx)
            assert not on_a_thread or busy.wait(PATIENCE)
            if not cx.interrupted:
                was_in_time.set()
            return "in time"

        async def awaiting(given):
            # Work that never suspends is reported before the loop can turn to anything else.
            await asyncio.sleep(0)
            return plain(given)

        work = plain if on_a_thread else awaiting
        engines = recoup.Engines()
        engines.door("quick", timeout=limit)(work)

        @ledger.workflow
        async def flow(run):
            if kind == "step":
                return await ledger.step(timeout=limit)(work)(run)
            return await run.dispatch("job", "go", engine="quick", engines=engines, folder=None)

        try:
            return await flow.run(limit), busy.is_set()
        except recoup.Waiting as waiting:
            return waiting.gate

    for limit in longer_and_longer(2000):
        outcome = asyncio.run(main(f"{limit}ms"))
        if was_in_time.is_set():
            break
    assert outcome == ("in time", True)
