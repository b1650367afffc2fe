"""The Python runs that format 1 recorded go on, with their budgets and keys, on both stores."""

import asyncio
import gzip
import inspect
import json
import os
import runpy
import subprocess
from pathlib import Path

import pytest
from conftest import command

import recoup

FORMAT_1 = Path(__file__).parents[3] / "fixtures/formats/1"
CORPUS = FORMAT_1 / "corpus"

# What the engine made of its brief, to which the run's inputs had been added.
SORTED = "## ## Input: Input: apple apple fig fig pear pear recoup.call sorting(words) words"

# A run, its function, the response that it needs each time that it stops, what then runs, and its value.
UNFINISHED = [
    ("py-approval", "purchase", [("approve",)], ["pay 1 new"], "paid 10"),
    ("py-approved", "purchase", [], ["pay 1 new"], "paid 10"),
    (
        "py-failed",
        "delivery",
        [("retry",), ("retry",)],
        ["ship 3 7f5f6781", "ship 4 7f5f6781"],
        "shipped, paid 5",
    ),
    ("py-sub-approval", "visit", [("approve",)], ["checkout/pay 1 new"], "paid 5"),
    (
        "py-sub-failed",
        "shop",
        [("retry",)],
        ["order/price 4 691d0271", "order/ship 5 26f768b9"],
        "shipped, tea",
    ),
    ("py-killed", "crashing", [("fixed", "nothing landed")], ["crash 2 fe1f8323"], "survived"),
    ("py-stopped", "stopping", [], ["price 1 new"], {"item": "tea", "total": 5}),
    ("py-engine", "sorting", [("approve",)], [], SORTED),
    ("py-gap", "title", [("provide", {"tone": "calm"})], ["title 2 new", "title 2 new"], "Tides"),
]


@pytest.fixture(params=["folder", "postgres"])
def ledger(request, monkeypatch, tmp_path):
    if request.param == "folder":
        subprocess.run(["tar", "-xzf", CORPUS / "ledger.tar.gz"], check=True)
        place = "ledger"
    else:
        server = request.getfixturevalue("server")
        database = f"d{os.urandom(8).hex()}"
        script = f"create database {database};\n\\connect {database}\n".encode()
        script += gzip.decompress((CORPUS / "postgres.sql.gz").read_bytes())
        psql = ["psql", "-Xq", "-v", "ON_ERROR_STOP=1", f"{server}/postgres"]
        subprocess.run(psql, input=script, check=True)
        place = f"{server}/{database}"
    monkeypatch.setenv("RECOUP_LEDGER", place)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("STEP_LOG", "steps.log")
    Path("steps.log").touch()
    return recoup.open()


@pytest.fixture
def hosts(ledger):
    return runpy.run_path(FORMAT_1 / "recorder/hosts.py")["define"](ledger)


def ran():
    """Each step, attempt and key since the recording. A key is `new` unless it was recorded."""
    recorded = (CORPUS / "steps.log").read_text()
    lines = [line.split() for line in Path("steps.log").read_text().splitlines()]
    return [f"{step} {attempt} {key[:8] if key in recorded else 'new'}" for _, step, attempt, key in lines]


def resume(function, run):
    value = function.resume(run)
    return asyncio.run(value) if inspect.iscoroutine(value) else value


def assert_went_on(run, status):
    """The recorded commits come first, unchanged, and replay together with the new ones."""
    heads = [line.split() for line in (CORPUS / "heads.txt").read_text().splitlines()]
    [(commits, head)] = [(int(commits), head) for name, _, commits, head in heads if name == run]
    export = command("export", run, "--history")
    assert json.loads(export.splitlines()[commits - 1])["hash"] == head
    Path("again.jsonl").write_text(export)
    assert json.loads(command("replay", "again.jsonl", "--json"))["status"] == status
    command("fsck")


@pytest.mark.parametrize("case", UNFINISHED, ids=lambda case: case[0])
def test_an_unfinished_run_goes_on(ledger, hosts, case):
    run, name, responses, steps, value = case
    function = getattr(hosts, name)
    for response in responses:
        with pytest.raises(recoup.Waiting) as waiting:
            resume(function, run)
        ledger.respond(waiting.value.gate.id, *response)
    assert resume(function, run) == value
    assert ran() == steps
    assert_went_on(run, "completed")


def test_a_rejected_run_is_compensated_under_its_key(hosts):
    with pytest.raises(recoup.Ended) as ended:
        hosts.trial.resume("py-compensating")
    assert ended.value.status == "rejected"
    assert ran() == ["pay undo 8f7674fb"]
    assert_went_on("py-compensating", "rejected")


def test_an_id_still_stands_for_its_call(hosts):
    with pytest.raises(recoup.OtherInputs):
        hosts.purchase.run("py-approved", "tea", count=3)
    assert hosts.purchase.run("py-approved", "tea", count=2) == "paid 10"
    assert ran() == ["pay 1 new"]


def test_an_approval_still_shows_its_value(ledger):
    [gate] = [gate for gate in ledger.inbox() if gate.run == "py-approval"]
    assert gate.artifacts == {"item": "tea", "total": 10}


def test_what_has_ended_gives_its_ending_and_runs_nothing(ledger, hosts):
    assert hosts.purchase.run("py-done", "tea", count=2) == "paid 10"
    with pytest.raises(recoup.Ended) as ended:
        hosts.trial.resume("py-rejected")
    assert ended.value.status == "rejected"
    job = ledger.dispatch("py-job", "pear fig apple", engine="hosted", engines=hosts.engines, folder=None)
    assert job.result == "apple fig pear"
    assert [tried.ending for tried in job.chain] == ["exhausted", "finished"]
    assert ran() == []


def test_every_unfinished_run_has_a_case(ledger):
    unfinished = {run for run in ledger.unfinished() if run.startswith("py-")}
    assert unfinished == {case[0] for case in UNFINISHED} | {"py-compensating"}
