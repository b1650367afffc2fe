"""Dispatching to programs and to Python doors."""

import asyncio
import os
import signal
from pathlib import Path

import pytest
from conftest import PATIENCE, until

import recoup


def test_a_job_passes_from_a_program_through_python_doors(face, caplog):
    Path("cards.toml").write_text('[engine.shell]\nrun = "exit 1"\nfallback = ["broken", "spent", "local"]\n')
    engines = recoup.Engines("cards.toml")
    engines.door("broken", fallback="spent")(lambda call: 1 / 0)
    engines.door("spent", fallback="local")(lambda call: recoup.Report("exhausted", "no quota", cost=0.25))
    engines.door("local")(lambda call: {"said": call.brief.upper(), "in": str(call.folder)})

    job = face.dispatch("j", "hello", engine="shell", engines=engines, attempts=4)
    assert (job.status, job.result) == ("finished", {"said": "HELLO", "in": os.getcwd()})
    assert [(tried.engine, tried.ending, tried.cost) for tried in job.chain] == [
        ("shell", "died", None),
        ("broken", "died", None),
        ("spent", "exhausted", 0.25),
        ("local", "finished", None),
    ]
    assert "Traceback" in caplog.text
    assert face.dispatch("j", "hello", engine="shell", engines=engines, attempts=4) == job


def test_a_stalled_program_is_rerouted_and_denials_are_in_the_chain(face):
    Path("cards.toml").write_text('[engine.silent]\nrun = "tail -f /dev/null"\nfallback = "timid"\n')
    engines = recoup.Engines("cards.toml")
    engines.door("timid")(lambda call: recoup.Report("finished", result="done", denials=["Bash npm test"]))

    job = face.dispatch("j", "hello", engine="silent", engines=engines, stall="200ms", folder=None)
    assert [(tried.ending, tried.denials) for tried in job.chain] == [
        ("died", []),
        ("finished", ["Bash npm test"]),
    ]
    assert "no sign of life for 200ms" in job.chain[0].reason
    assert "denied: Bash npm test" in str(job)


def test_committed_work_is_not_rerouted(face):
    engines = recoup.Engines()
    engines.door("messy")(lambda call: (call.folder / "half-done").touch())
    engines.door("next")(lambda call: "never")
    job = face.dispatch("j", "go", engine=["messy", "next"], engines=engines)
    assert (job.status, [tried.committed for tried in job.chain]) == ("failed", [True])
    assert job.stop.message in str(job)


def test_a_built_in_door_that_is_not_installed_is_sick(ledger, monkeypatch):
    monkeypatch.setenv("PATH", os.getcwd())
    assert ledger.dispatch("j", "go", engine="codex", folder=None).chain[0].ending == "door-sick"
    with pytest.raises(recoup.Invalid, match="has no card"):
        ledger.dispatch("k", "go", engine="codx")


def test_an_async_door_is_cancelled_at_its_ceiling(ledger):
    engines = recoup.Engines()

    @engines.door("slow", timeout="20ms", fallback="roomy")
    async def slow(call):
        await asyncio.Event().wait()

    engines.door("roomy", timeout="1m")(lambda call: "done")
    job = asyncio.run(ledger.aio.dispatch("j", "go", engine="slow", engines=engines, folder=None))
    assert [tried.ending for tried in job.chain] == ["timeout", "finished"]


def test_a_job_as_a_step_is_verified_and_reaches_a_gate(face, ledger):
    engines = recoup.Engines()

    @engines.door("writer")
    def writer(call):
        if not call.context.instructions:
            return recoup.Report("died", "no idea")
        return "short" if "too long" in call.brief else "a long answer"

    def verify(call, result):
        return "too long" if len(result) > 5 else None

    def job(run):
        return run.dispatch("write", "Write.", engine="writer", engines=engines, verify=verify, folder=None)

    async def awaiting(run):
        return await job(run)

    flow = ledger.workflow(budget=recoup.Budget(backoff="0s"))(awaiting if face.is_async else job)
    ledger.respond(face.gate(flow, "r").id, "instruct", "Try harder.")
    assert face(flow.run("r")) == "short"
    assert ledger.status("r").steps[0].chain[-1].ending == "finished"


@pytest.mark.parametrize(
    "call",
    [
        "ledger.dispatch('j', 'go', **job)",
        "asyncio.run(ledger.aio.dispatch('j', 'go', **job))",
        "ledger.workflow(name='w')(lambda run: run.dispatch('s', 'go', **job)).run('r')",
    ],
)
def test_ctrl_c_ends_the_engine_before_the_host_exits(host, call):
    door = "trap '' TERM; echo $$ > pid.new; mv pid.new pid; exec sleep 60"
    Path("cards.toml").write_text(f'[engine.a]\nrun = "{door}"\n')
    process = host(f"job = dict(engine='a', engines=recoup.Engines('cards.toml'), folder=None)\n{call}")
    until(Path("pid").exists)
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE) == -signal.SIGINT
    stat = Path("/proc", Path("pid").read_text().strip(), "stat")
    assert not stat.exists() or ") Z " in stat.read_text()


def test_what_a_plain_door_returns_once_its_time_is_up_is_no_result(ledger):
    engines = recoup.Engines()

    @engines.door("slow", timeout="50ms")
    def slow(call):
        until(lambda: call.context.interrupted)
        return "half"

    job = ledger.dispatch("j", "go", engine="slow", engines=engines, folder=None)
    assert (job.status, job.chain[0].ending) == ("failed", "timeout")


def test_a_late_report_that_work_landed_stops_the_job(face):
    engines = recoup.Engines()

    @engines.door("slow", timeout="50ms", fallback="roomy")
    def slow(call):
        until(lambda: call.context.interrupted)
        return recoup.Report("died", "too late", committed=True, cost=5)

    engines.door("roomy", timeout="1m")(lambda call: "paid again")
    job = face.dispatch("j", "go", engine="slow", engines=engines, folder=None)
    assert [(tried.engine, tried.cost) for tried in job.chain] == [("slow", 5)]
