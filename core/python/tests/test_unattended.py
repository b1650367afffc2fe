"""Notifiers that hang, what drives a run, and steps that answer their own gates."""

import asyncio
import threading
from collections import defaultdict
from pathlib import Path

import pytest
from conftest import COMMAND, PATIENCE, command, longer_and_longer, until

import recoup


def test_a_notifier_that_hangs_holds_up_neither_the_host_nor_its_exit(host):
    source = """
        import threading

        def blocks(gate):
            threading.Event().wait()

        async def awaits(gate):
            await asyncio.Event().wait()

        {kind} ask(cx):
            raise recoup.Deterministic("no")

        try:
            {run}(ledger.step(tiers=[recoup.Tier("1h", {notify})])(ask).run(str(os.getpid())))
        except recoup.Waiting as waiting:
            print(waiting.gate.signal_error)
    """
    kinds = [
        ("def", "", "blocks"),
        ("async def", "asyncio.run", "blocks"),
        ("async def", "asyncio.run", "awaits"),
    ]
    hosts = [host(source.format(kind=kind, run=run, notify=notify)) for kind, run, notify in kinds]
    for process in hosts:
        assert process.communicate(timeout=PATIENCE) == ("it reached its time limit of 30s\n", "")


def tries_given_up(run):
    """More than the one try that hangs are given up if the machine is too busy for the time limit."""
    return command("history", run).count("reached its time limit")


def test_on_end_is_tried_again_beside_a_try_that_hangs(face, ledger):
    told = defaultdict(list)
    over = threading.Event()

    def on_end(report):
        told[report.run].append(report.status)
        if len(told[report.run]) == 1:
            over.wait()

    def work(cx):
        return 7

    for limit in longer_and_longer(500):
        run = f"r{limit}"
        assert face(face.step(on_end=on_end, on_end_timeout=f"{limit}ms")(work).run(run)) == 7
        if tries_given_up(run) <= 1:
            break
    over.set()
    assert told[run] == ["completed", "completed"]
    assert ledger.status(run).on_end_error is None


def test_an_async_on_end_is_cancelled_at_its_limit(ledger):
    heard = defaultdict(list)

    async def on_end(report):
        tries = heard[report.run]
        if tries:
            return tries.append("told")
        try:
            await asyncio.Event().wait()
        finally:
            tries.append("cancelled")

    async def work(cx):
        return 7

    for limit in longer_and_longer(500):
        run = f"r{limit}"
        asyncio.run(ledger.step(on_end=on_end, on_end_timeout=f"{limit}ms")(work).run(run))
        if tries_given_up(run) <= 1:
            break
    assert heard[run] == ["cancelled", "told"]


def test_status_says_why_nothing_drives_a_run(ledger, host):
    @ledger.workflow
    def ask(run):
        assert ledger.status("r").undriven is None
        run.approval("ask", "Go?")

    with pytest.raises(recoup.Waiting):
        ask.run("r")
    assert ledger.status("r").undriven == "waiting"
    ledger.respond("r:1", "approve")
    assert ledger.status("r").undriven == "answered"
    host("ledger.step(name='die')(lambda cx: os._exit(1)).run('dead')").wait()
    until(lambda: ledger.status("dead").undriven == "driver-died")


@pytest.mark.usefixtures("each_store")
def test_a_step_cannot_answer_its_own_run(face, ledger):
    def answer(*_):
        with pytest.raises(recoup.Refused, match="inside the step agent"):
            ledger.respond("r:1", "approve")
        return True

    Path("engines.toml").write_text(f"engine.e.run = '{COMMAND} respond r:1 approve 2>&1; true'")

    @face.step(verify=answer, attempts=1)
    def agent(cx):
        job = ledger.dispatch("job", "Go.", engine="e", engines=recoup.Engines("engines.toml"), folder=None)
        return [answer(), ledger.step(answer).run("inner"), "inside the step agent" in job.result]

    # The step runs beside an open gate.
    @face.workflow()
    def ask(run):
        if not opened:
            yield run.approval("ask", "Go?")
        yield agent(run)
        yield run.approval("ask", "Go?")

    opened = False
    face.gate(ask, "r")
    opened = True
    assert face.gate(ask, "r").id == "r:1"
    assert ledger.status("r").steps[1].artifact == [True] * 3
    assert ledger.respond("r:1", "approve")
