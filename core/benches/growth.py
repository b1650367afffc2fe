"""Does each kind of work at one size and at ten times that, and prints how its cost grows.

    python core/benches/growth.py RECOUP [CASE…]

RECOUP is the command. The Python must have the package.
"""

import contextlib
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import recoup

COMMAND = str(Path(sys.argv[1]).resolve())
WAITS = 3
Case = Callable[[int], object]
CASES: list[tuple[Case, int]] = []


def case(size: int) -> Callable[[Case], None]:
    return lambda work: CASES.append((work, size))


def command(words: str, exits: int = 0) -> str:
    done = subprocess.run([COMMAND, *words.split()], capture_output=True, text=True, check=False)
    if done.returncode != exits:
        sys.exit(f"{words} exited {done.returncode}:\n{done.stderr[-2000:]}")
    return done.stdout


def fan_out(items: int, keys: str, rest: str = "", exits: int = 0, padding: int = 0) -> None:
    Path("list").write_text(json.dumps([{"id": n, "text": "x" * padding} for n in range(items)]))
    steps = "[[step]]\nname = 'list'\nrun = 'cat list'\n[[step]]\nname = 'each'\nforeach = 'list'\n"
    Path("flow.toml").write_text(f"{steps}item_id = 'id'\n{keys}\n{rest}")
    command("run flow.toml --id r", exits)


def answering(workflow: Callable[..., object], answer: Callable[[recoup.Gate], list[str]]) -> None:
    """Drives a host that stays through its gates, and answers each as it opens."""
    ledger = recoup.open()
    tier = recoup.Tier("1h", lambda gate: ledger.respond(gate.id, *answer(gate)))
    ledger.workflow(wait=True, tiers=[tier])(workflow).run("r")


@recoup.step(many=True)
def echo(cx: recoup.Context, value: int) -> int:
    return value


@case(160)
def items_of_5_kb(size: int) -> None:
    fan_out(size, "run = 'true'", padding=5000)


@case(100)
def items_with_a_condition(size: int) -> None:
    fan_out(size, "run = 'true'\nwhen = 'echo false'")


@case(100)
def items_under_a_cost_limit(size: int) -> None:
    fan_out(size, """run = '''echo '{"cost": 1}' > $RECOUP_RESULT'''""", "[budget]\ncost = 100000")


@case(100)
def items_in_a_pool(size: int) -> None:
    fan_out(size, "run = 'true'\npools = ['p']", "[pool.p]\nconcurrency = 2")


@case(100)
def items_that_sleep(size: int) -> None:
    fan_out(size, "sleep = '10ms'")


@case(100)
def items_that_fail_alike(size: int) -> None:
    fan_out(size, "run = 'false'\nattempts = 1", "[[tier]]\nnotify = 'true'", WAITS)
    command("inbox")


@case(100)
def items_approved(size: int) -> None:
    fan_out(size, "approval = 'Go on?'", exits=WAITS)
    command(f"respond r:1-{size} approve --resume")


@case(100)
def items_declined_and_undone(size: int) -> None:
    ask = "[[step]]\nname = 'ask'\nforeach = 'each'\napproval = 'Keep it?'"
    fan_out(size, "run = 'echo $RECOUP_ITEM'\ncompensate = 'true'", ask, WAITS)
    command(f"respond r:1-{size} decline --resume")


@case(100)
def items_run_again(size: int) -> None:
    fan_out(size, "run = 'true'")
    command("rerun r --from list")


@case(10)
def attempts_of_an_engine_step(size: int) -> object:
    Path("engines.toml").write_text("[engine.a]\nrun = 'false'")
    Path("flow.toml").write_text("[[step]]\nname = 'job'\nengine = 'a'\nbrief = 'Work.'")
    command("run flow.toml --id r", WAITS)
    for gate in range(1, size):
        command(f"respond r:{gate} retry --resume", WAITS)
    return f"{len(command('export r')) // size} bytes of export each"


@case(200)
def gates_of_a_host_that_stays(size: int) -> None:
    def gates(run: recoup.Run) -> None:
        for n in range(size):
            run.approval(f"a{n}", "Go on?")

    answering(gates, lambda gate: ["approve"])


@case(10)
def rounds_of_review(size: int) -> None:
    def review(run: recoup.Run) -> None:
        echo.using(name="draft", many=False)(run, 0)
        run.approval("ask", "Good?", revises="draft")

    answering(review, lambda gate: ["approve"] if gate.id == f"r:{size}" else ["instruct", gate.id])


@case(200)
def messages(size: int) -> None:
    ledger = recoup.open()

    @ledger.workflow
    def listen(run: recoup.Run) -> None:
        for _ in range(size):
            run.receive("news")

    with contextlib.suppress(recoup.Waiting):
        listen.run("r")
    for n in range(size):
        ledger.send("r", "news", n, key=str(n))
    listen.run("r")


@case(12)
def outages(size: int) -> None:
    calls = iter(range(size + 1))

    @recoup.open().step(waits=size, backoff="0s")
    def call(cx: recoup.Context) -> None:
        if next(calls) < size:
            raise recoup.Unavailable("it is down", retry_after="1ms")

    call.run("r")


@case(500)
def calls_of_a_step_with_many(size: int) -> None:
    @recoup.open().workflow
    def loop(run: recoup.Run) -> None:
        for n in range(size):
            echo(run, n % 10)

    loop.run("r")


@case(5)
def successors(size: int) -> None:
    Path("flow.toml").write_text("[[step]]\nname = 'work'\nrun = 'true'")
    command("run flow.toml --id r0")
    for n in range(size):
        command(f"rerun r{n} --from work --id r{n + 1}")


@case(200)
def runs_of_a_worker(size: int) -> None:
    ledger = recoup.open()

    @ledger.workflow
    def nap(run: recoup.Run) -> None:
        run.sleep("10ms")

    with ledger.serve():
        for handle in [nap.start(f"r{n}") for n in range(size)]:
            handle.result()


def spent() -> tuple[float, int]:
    """Processor time and bytes written, by this process and by its children."""
    both = [resource.getrusage(whose) for whose in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return sum(it.ru_utime + it.ru_stime for it in both), 512 * sum(it.ru_oublock for it in both)


def measure(work: Case, size: int) -> tuple[float, int, Any]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.chdir(folder)
        os.environ["RECOUP_LEDGER"] = f"{folder}/ledger"
        seconds, written = spent()
        note = work(size)
        return spent()[0] - seconds, spent()[1] - written, note


print("| Work | Sizes | Processor time | Growth | Written at the larger |\n|---|--:|--:|--:|--:|")
for work, size in CASES:
    if work.__name__ in sys.argv[2:] or not sys.argv[2:]:
        (small, _, first), (large, written, second) = measure(work, size), measure(work, 10 * size)
        name = work.__name__.replace("_", " ").capitalize() + (f" ({first}, {second})" if first else "")
        times = f"{small:.2f} s, {large:.2f} s"
        row = [name, f"{size:,}, {10 * size:,}", times, f"{large / small:.1f}", f"{written / 1e6:,.0f} MB"]
        print(f"| {' | '.join(row)} |", flush=True)
