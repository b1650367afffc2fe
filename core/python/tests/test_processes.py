"""Hosts as real processes: killed, interrupted, forked, and answered from outside."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from conftest import COMMAND, PATIENCE, attempts, command, until

import recoup

HOSTS = {
    "plain": """
        @ledger.step(attempts=2, backoff="0s", wait=True)
        def work(cx):
            cx.charge(0.25)
            if not cx.instructions:
                print("attempt", cx.attempt, flush=True)
                for _ in range(600):
                    time.sleep(0.1)
            return cx.instructions[0]

        print(work.run("r"))
    """,
    "async": """
        @ledger.step(attempts=2, backoff="0s", wait=True)
        async def work(cx):
            cx.charge(0.25)
            if not cx.instructions:
                print("attempt", cx.attempt, flush=True)
                await asyncio.sleep(60)
            return cx.instructions[0]

        print(asyncio.run(work.run("r")))
    """,
}


@pytest.mark.parametrize("kind", HOSTS)
def test_a_killed_host_goes_on_with_its_budget_and_is_answered_from_outside(host, kind):
    for attempt in (1, 2):
        process = host(HOSTS[kind])
        assert process.stdout.readline() == f"attempt {attempt}\n"
        until(lambda spent=0.25 * attempt: json.loads(command("status", "r", "--json"))["cost"] == spent)
        process.kill()
        process.wait()

    process = host(HOSTS[kind])
    (gate,) = until(lambda: json.loads(command("inbox", "--json")))
    assert (gate["diagnosis"], gate["budgets"]["attempts_left"]) == ("transient", 0)
    command("respond", gate["id"], "instruct", "carry on")
    assert (process.communicate(timeout=PATIENCE), process.returncode) == (("carry on\n", ""), 0)

    Path("r.jsonl").write_text(command("export", "r"))
    shutil.rmtree(".recoup")
    assert "The replay agrees" in command("replay", "r.jsonl")


@pytest.mark.parametrize("kind", HOSTS)
def test_ctrl_c_works_in_a_step_and_at_a_gate(host, ledger, kind):
    def in_a_step(process):
        assert process.stdout.readline().startswith("attempt")

    def at_the_gate(process):
        until(lambda: command("export", "r").count('"driver-took"') == 3)

    for ready in (in_a_step, in_a_step, at_the_gate):
        process = host(HOSTS[kind])
        ready(process)
        process.send_signal(signal.SIGINT)
        _, said = process.communicate(timeout=PATIENCE)
        assert (process.returncode, said.splitlines()[-1]) == (-signal.SIGINT, "KeyboardInterrupt")
    assert (attempts(ledger, "r"), ledger.status("r").cost) == ({"work": 2}, 0.5)


def test_the_ledgers_threads_take_no_signal(host):
    process = host(HOSTS["plain"])
    process.stdout.readline()
    deaf = {}
    for thread in Path(f"/proc/{process.pid}/task").iterdir():
        with suppress(OSError):
            status = dict(line.split(":\t", 1) for line in (thread / "status").read_text().splitlines())
            deaf[status["Name"]] = bool(int(status["SigBlk"], 16) >> (signal.SIGINT - 1) & 1)
    assert deaf["recoup-store"]
    assert all(is_deaf for name, is_deaf in deaf.items() if name.startswith(("sled", "futures")))


def test_the_interpreter_exits_while_a_daemon_thread_waits(host):
    process = host("""
        import threading
        told = threading.Event()

        @ledger.workflow(wait=True, tiers=[recoup.Tier("1h", lambda gate: told.set())])
        def ask(run):
            run.approval("go", "Go?")

        threading.Thread(target=ask.run, args=["r"], daemon=True).start()
        told.wait()
    """)
    assert (process.communicate(timeout=PATIENCE), process.returncode) == (("", ""), 0)


def test_a_forked_child_opens_the_ledger_for_itself_and_holds_nothing_of_its_parent(host, ledger):
    process = host("""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)

        @ledger.step
        def work(cx):
            if os.fork():
                time.sleep(60)
            print(os.getpid(), ledger.status("r").status, flush=True)
            time.sleep(60)

        work.run("r")
    """)
    child, status = process.stdout.readline().split()
    try:
        assert status == "running"
        work = ledger.step(name="work", backoff="0s")(lambda cx: cx.attempt)
        with pytest.raises(recoup.Driven):
            work.run("r")
        process.kill()
        process.wait()
        assert work.run("r") == 2
    finally:
        os.kill(int(child), signal.SIGKILL)


def test_a_forked_child_that_exits_leaves_its_parent_the_lease(host, ledger):
    process = host("""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        ledger.step(name="first")(lambda cx: 1).run("first")
        if not os.fork():
            sys.exit()
        print(os.wait()[1], flush=True)
        ledger.step(name="work")(lambda cx: [print("working", flush=True), time.sleep(60)]).run("r")
    """)
    assert [process.stdout.readline(), process.stdout.readline()] == ["0\n", "working\n"]
    with pytest.raises(recoup.Driven):
        ledger.step(name="work")(lambda cx: 1).run("r")


def test_the_command_has_its_exit_statuses():
    Path("ask.toml").write_text('name = "ask"\n[[step]]\nname = "go"\napproval = "Go?"\n')
    command("run", "ask.toml", "--id", "r", status=3)
    command("respond", "r:1", "retry", status=2)
    command("--no-such-flag", status=2)
    command("respond", "r:1", "reject", "--resume", status=1)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_command(spawn, number):
    Path("nap.toml").write_text('name = "nap"\n[[step]]\nname = "nap"\nrun = "touch started; sleep 60"\n')
    process = spawn(COMMAND, "run", "nap.toml")
    until(Path("started").exists)
    process.send_signal(number)
    _, said = process.communicate(timeout=PATIENCE)
    assert (process.returncode, "Traceback" in said) == (130, False)


def test_the_default_ledger_is_found_from_below_and_survives_cleaning(tmp_path, monkeypatch):
    monkeypatch.delenv("RECOUP_LEDGER", raising=False)
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / "sub").mkdir()
    payments = []
    for folder in [tmp_path / "sub", tmp_path]:
        monkeypatch.chdir(folder)

        @recoup.open().step(irreversible=True)
        def pay(cx):
            payments.append(cx.key)

        pay.run("demo")
        subprocess.run(["git", "-C", tmp_path, "clean", "-ffdxq"], check=True)
    assert len(payments) == 1
