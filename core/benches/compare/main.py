"""Measures recoup beside Restate, DBOS and LangGraph. `run.sh` prepares what it needs, and starts it."""

import argparse
import json
import os
import platform
import re
import sqlite3
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import page
from measure import LIBRARIES, Bench

DOCS = Path(__file__).parents[3] / "docs"


def ask(*words: str | Path) -> list[str]:
    return subprocess.check_output(words, text=True).split()


def setting(rounds: int, scratch: Path) -> str:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    peers = ", ".join(
        f"{name} {version(name)}" for name in ("dbos", "langgraph", "langgraph-checkpoint-sqlite")
    )
    packages = json.loads(Path(__file__).with_name("package.json").read_text())["dependencies"]
    restate = ", ".join(f"{name.partition('/')[2]} {wanted}" for name, wanted in packages.items())
    return (
        f"{rounds} rounds on {os.cpu_count()} cores ({processor[0]}) "
        f"and {ask('df', '--output=fstype', scratch)[1]}, "
        f"with Rust {ask('rustc', '--version')[1]}, Python {platform.python_version()},\n"
        f"SQLite {sqlite3.sqlite_version}, {peers},\n"
        f"Node {ask('node', '--version')[0].lstrip('v')}, {restate}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for path in ("--command", "--steps", "--scratch"):
        parser.add_argument(path, type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--write", action="store_true", help="put the results in docs/comparison.md")
    options = parser.parse_args()
    serve = subprocess.Popen(
        [options.steps, "serve", "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    with serve, tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        server = serve.stdout.readline().strip() if serve.stdout else ""
        bench, rounds = Bench(options.command, options.steps, Path(scratch)), []
        for number in range(options.rounds):
            print(f"round {number + 1} of {options.rounds}", file=sys.stderr)
            rounds.append(bench.round() | (bench.on_server(server) if server else {}))
        parts = [page.ratios(rounds), page.absolutes(rounds)]
        if server:
            parts.append(page.on_server(rounds, ask("psql", "-Atc", "show server_version", server)[0]))
        contenders = ("Rust", "Python", "command", *LIBRARIES)
        executions = {who: (bench.executions(who, 2), bench.executions(who, 0)) for who in contenders}
    results = "\n\n".join([*parts, page.behaviour(executions), setting(options.rounds, options.scratch)])
    print(results)
    if options.write:
        before, _, after = (DOCS / "comparison.md").read_text().split(mark := "<!-- measured -->")
        (DOCS / "comparison.md").write_text(f"{before}{mark}\n\n{results}\n\n{mark}{after}")
        page.plot(rounds, DOCS / "comparison.svg")


main()
