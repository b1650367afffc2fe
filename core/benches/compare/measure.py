"""One round of measurements. Each is a process of its own, on a fresh ledger."""

import contextlib
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE

# The peers that are Python libraries, and all of them.
LIBRARIES = ("DBOS", "DBOS, WAL", "LangGraph")
PEERS = (*LIBRARIES, "Restate")
# How many steps every contender's runs have, when there is one and when there are many.
ALONE, TOGETHER = 500, 20
DRIVERS = (1, 2, 4)
RESTARTS = 16

Round = dict[str, float]


@dataclass(frozen=True)
class Result:
    seconds: float | None
    """None if the process was killed."""
    peak: int
    """Its largest resident set, in bytes."""


def disk(place: Path) -> int:
    return sum(file.stat().st_blocks * 512 for file in place.rglob("*"))


class Bench:
    def __init__(self, command: Path, steps: Path, scratch: Path) -> None:
        self.command, self.scratch, self.serial = command, scratch, itertools.count()
        python, here = [sys.executable, "-B"], Path(__file__).parent
        self.contenders = {
            "Rust": [str(steps)],
            "Python": [*python, str(here / "with_recoup.py")],
            "DBOS": [*python, str(here / "with_dbos.py")],
            "DBOS, WAL": ["env", "WAL=1", *python, str(here / "with_dbos.py")],
            "LangGraph": [*python, str(here / "with_langgraph.py")],
            "Restate": ["node", str(here / "with_restate.mjs")],
        }
        self.prepared: dict[tuple[object, ...], Path] = {}

    def fresh(self) -> Path:
        folder = self.scratch / str(next(self.serial))
        folder.mkdir()
        return folder / "ledger"

    def run(self, who: str, work: str, place: Path, *numbers: int) -> Result:
        # A child of this process would start with its peak. GNU time's own is small.
        peak = self.scratch / "peak"
        words = ["time", "-qf", "%M", "-o", peak, *self.contenders[who], work, place, *map(str, numbers)]
        os.sync()
        done = subprocess.run(words, input="", capture_output=True, text=True, check=False)
        if done.returncode not in (0, 128 + 9):
            sys.exit(f"{who} failed at {work}:\n{done.stderr}")
        return Result(float(done.stdout.split()[-1]) if done.stdout else None, 1024 * int(peak.read_text()))

    def seconds(self, who: str, work: str, place: Path, *numbers: int) -> float:
        return self.run(who, work, place, *numbers).seconds or sys.exit(f"{who} gave no time for {work}")

    def left_by(self, who: str, work: str, *numbers: int) -> Path:
        """What this work leaves. It is done only once."""
        if (key := (who, work, *numbers)) not in self.prepared:
            self.prepared[key] = self.fresh()
            self.run(who, work, self.prepared[key], *numbers)
        return self.prepared[key]

    def after(self, who: str, work: str, *numbers: int) -> Path:
        """A copy of that."""
        place = self.fresh()
        shutil.copytree(self.left_by(who, work, *numbers).parent, place.parent, dirs_exist_ok=True)
        return place

    def by_command(self, place: Path, *words: str | Path) -> tuple[float, int]:
        began = time.perf_counter()
        done = subprocess.run([self.command, *words, "--ledger", place], capture_output=True, check=False)
        return time.perf_counter() - began, done.returncode

    def median_of(self, place: Path, *words: str) -> float:
        times, statuses = zip(*(self.by_command(place, *words) for _ in range(21)), strict=True)
        return statistics.median(times) if not any(statuses) else sys.exit(f"{words} failed")

    def reading(self, runs: int) -> Round:
        """The time of two commands, in a ledger of so many ended runs of 100 steps."""
        place = self.left_by("Rust", "tasks", runs, 100)
        listed = json.loads(subprocess.check_output([self.command, "list", "--json", "--ledger", place]))
        run = listed[len(listed) // 2]["run"]
        return {
            f"status {100 * runs}": self.median_of(place, "status", run),
            f"inbox {100 * runs}": self.median_of(place, "inbox"),
        }

    def command_rate(self, steps: int) -> float:
        place = self.fresh()
        flow = place.with_name("flow.toml")
        flow.write_text("".join(f"[[step]]\nname = 's{n}'\nrun = 'true'\n" for n in range(steps)))
        os.sync()
        seconds, status = self.by_command(place, "run", flow)
        return steps / seconds if status == 0 else sys.exit(f"the command exited {status}")

    def round(self) -> Round:
        """Rates in steps a second, times in seconds, and sizes in bytes."""
        got: Round = {}

        def rate(name: str, who: str, work: str, runs: int, steps: int, place: Path | None = None) -> None:
            result = self.run(who, work, place or self.fresh(), runs, steps)
            got[name], got[f"{name} peak"] = runs * steps / (result.seconds or 0), result.peak

        got["floor"] = 2000 / self.seconds("Rust", "floor", self.fresh(), 2000)
        for who in ("Rust", "Python", *PEERS):
            rate(f"{who} 1", who, "steps", 1, ALONE)
            rate(f"{who} 64", who, "steps", 64, TOGETHER)
        rate("Restate 1000", "Restate", "steps", 1000, TOGETHER)
        rate("Rust 1000", "Rust", "tasks", 1000, TOGETHER)
        got["unpruned"] = disk(many := self.after("Rust", "tasks", 1000, 100))
        subprocess.run([self.command, "prune", "--older-than=0s", "--ledger", many], check=True, stdout=PIPE)
        got["pruned"] = disk(many)
        rate("Rust long", "Rust", "steps", 1, 5000, long := self.fresh())
        got["disk"] = disk(long) / 5000
        got["spawn"] = 500 / self.seconds("Rust", "spawn", self.fresh(), 500)
        got["command"], got["command long"] = self.command_rate(500), self.command_rate(5000)
        for who in ("Rust", "Python", *LIBRARIES):
            got[f"{who} resume"] = self.seconds(who, "resume", self.after(who, "resume", 2000), 2000)
        return got | self.reading(10) | self.reading(10_000)

    def on_server(self, server: str) -> Round:
        """64 runs at once on PostgreSQL, shared between several driving processes."""
        got: Round = {}
        for who, drivers in itertools.product(("Rust", "Python", "DBOS"), DRIVERS):
            database = f"d{next(self.serial)}"
            subprocess.run(["psql", "-qc", f"create database {database}", server], check=True)
            url = f"{server.rpartition('/')[0]}/{database}"
            words = [*self.contenders[who], "steps", url, str(64 // drivers), str(TOGETHER)]
            with contextlib.ExitStack() as stack:
                started = []
                for _ in range(drivers):
                    driver = stack.enter_context(subprocess.Popen(words, stdin=PIPE, stdout=PIPE, text=True))
                    if not (driver.stdin and driver.stdout and driver.stdout.readline() == "ready\n"):
                        sys.exit(f"{who} did not start on PostgreSQL")
                    started.append((driver.stdin, driver.stdout))
                for go, _ in started:
                    go.close()
                got[f"{who} by {drivers}"] = 64 * TOGETHER / max(float(told.read()) for _, told in started)
        return got

    def executions(self, who: str, fatal: int) -> int:
        """How often a step with a limit of 3 runs, when its process is started again after each kill."""
        place = self.fresh()
        tally, flow = place.with_name("ledger.executions"), place.with_name("flow.toml")
        kill = f"case {fatal} in 0 | $(wc -c < {tally.name})) kill -9 $PPID; esac"
        flow.write_text(
            f"budget.backoff = '0s'\n[[step]]\nname = 'a'\nrun = 'printf . >> {tally.name}; {kill}; false'"
        )
        for _ in range(RESTARTS):
            before = tally.stat().st_size if tally.exists() else 0
            if who == "command":
                self.by_command(place, "run", flow, "--id", "crash")
            else:
                self.run(who, "crash", place, fatal)
            if fatal not in (0, tally.stat().st_size) or tally.stat().st_size == before:
                break
        return tally.stat().st_size
