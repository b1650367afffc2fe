"""The measurements as Markdown, and as a plot."""

import operator
import statistics
from collections.abc import Callable
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.ticker import NullLocator, StrMethodFormatter
from measure import DRIVERS, LIBRARIES, PEERS, RESTARTS, Round

Figure = Callable[[Round], float]


def over(top: str, bottom: str) -> Figure:
    return lambda got: got[top] / got[bottom]


def over_libraries(top: str, work: str) -> Figure:
    return lambda got: got[top] / max(got[f"{peer} {work}"] for peer in LIBRARIES)


def memory(got: Round) -> float:
    return got["Python 64 peak"] / min(got[f"{peer} 64 peak"] for peer in LIBRARIES)


def among_many(command: str) -> Figure:
    return over(f"{command} 1000000", f"{command} 1000")


TARGETS: list[tuple[str, str, Figure, str, float]] = [
    ("One run, Rust", "rate / the floor", over("Rust 1", "floor"), "≥", 0.7),
    ("One run, Rust", "rate / Restate's", over("Rust 1", "Restate 1"), "≥", 5),
    ("64 runs, Rust", "rate / Restate's", over("Rust 64", "Restate 64"), "≥", 8),
    ("1,000 runs, async Rust", "rate / Restate's", over("Rust 1000", "Restate 1000"), "≥", 10),
    ("One run, Python", "rate / the faster library's", over_libraries("Python 1", "1"), "≥", 4),
    ("64 runs, Python", "rate / the faster library's", over_libraries("Python 64", "64"), "≥", 15),
    (
        "Resume after 2,000 steps",
        "Rust's time / LangGraph's",
        over("Rust resume", "LangGraph resume"),
        "≤",
        1,
    ),
    ("The same", "Python's time / LangGraph's", over("Python resume", "LangGraph resume"), "≤", 5),
    ("`status`", "time among 1,000,000 steps / among 1,000", among_many("status"), "≤", 2),
    ("`inbox`", "the same", among_many("inbox"), "≤", 2),
    ("Disk", "KB a step", lambda got: got["disk"] / 1000, "≤", 0.6),
    ("Pruning every run", "disk after / before", over("pruned", "unpruned"), "≤", 0.1),
    ("The command", "a step / a spawn and a synced append", over("spawn", "command"), "≤", 2.5),
    ("5,000 steps in a run, Rust", "a step / one of 500", over("Rust 1", "Rust long"), "≤", 1.3),
    ("5,000 steps, the command", "a step / one of 500", over("command", "command long"), "≤", 1.3),
    ("Memory with 64 runs, Python", "peak / the leaner library's", memory, "≤", 1),
]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def spread(rounds: list[Round], figure: Figure) -> str:
    values = [figure(got) for got in rounds]
    return f"{number(statistics.median(values))} ({number(min(values))}\N{EN DASH}{number(max(values))})"


def table(*rows: list[str]) -> str:
    header, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([header, "|---" * len(rows[0]) + "|", *body])


def ratios(rounds: list[Round]) -> str:
    def row(work: str, what: str, figure: Figure, side: str, target: float) -> list[str]:
        met = (operator.ge if side == "≥" else operator.le)(statistics.median(map(figure, rounds)), target)
        return [work, what, spread(rounds, figure), f"{side} {number(target)}", "yes" if met else "**no**"]

    return table(["Work", "Ratio", "Measured", "Target", "Met"], *(row(*target) for target in TARGETS))


def absolutes(rounds: list[Round]) -> str:
    def median(name: str, scale: float = 1) -> str:
        return number(statistics.median(got[name] for got in rounds) * scale) if name in rounds[0] else ""

    def row(who: str) -> list[str]:
        rates = [median(f"{who} {runs}") for runs in (1, 64, 1000)]
        # Restate's server and service are two processes.
        peak = median(f"{who} 64 peak", 1e-6) if who != "Restate" else ""
        return [label(who), *rates, median(f"{who} resume", 1e3), peak]

    header = ["", "One run, steps/s", "64 runs", "1,000 runs", "Resume, ms", "Memory with 64, MB"]
    return (
        f"{table(header, *map(row, ('Rust', 'Python', *PEERS)))}\n\n"
        f"The floor made {median('floor')} appends a second, and the command {median('command')} steps.\n"
        f"Among 1,000,000 steps, `status` took {median('status 1000000', 1e3)} ms "
        f"and `inbox` {median('inbox 1000000', 1e3)} ms."
    )


def on_server(rounds: list[Round], version: str) -> str:
    def row(drivers: int) -> list[str]:
        rust, python, dbos = (f"{who} by {drivers}" for who in ("Rust", "Python", "DBOS"))
        rates = [number(statistics.median(got[name] for got in rounds)) for name in (rust, python, dbos)]
        return [str(drivers), *rates, spread(rounds, over(rust, dbos)), spread(rounds, over(python, dbos))]

    header = [f"Drivers of 64 runs on PostgreSQL {version}", "Rust, steps/s", "Python", "DBOS"]
    return table([*header, "Rust / DBOS (target ≥ 5)", "Python / DBOS"], *map(row, DRIVERS))


def label(who: str) -> str:
    return who if who in PEERS else f"recoup, {who}"


def behaviour(executions: dict[str, tuple[int, int]]) -> str:
    def row(who: str, once: int, always: int) -> list[str]:
        return [label(who), str(once), f"still going at {always}" if always >= RESTARTS else str(always)]

    header = ["Executions, with a limit of 3", "Killed in the second", "Killed in every one"]
    return table(header, *(row(who, *counts) for who, counts in executions.items()))


def plot(rounds: list[Round], file: Path) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "recoup", "font.size": 9})
    figure, panels = plt.subplots(1, 2, figsize=(8, 2.6), sharey=True, layout="constrained")
    names = ["Rust", "Python", *PEERS]
    for panel, work, title in zip(panels, ("1", "64"), ("One run", "64 runs at once"), strict=True):
        rates = [statistics.median(got[f"{who} {work}"] for got in rounds) for who in names]
        colours = ["#9aa0a6" if who in PEERS else "#2563a8" for who in names]
        bars = panel.barh([label(who) for who in names], rates, color=colours)
        panel.bar_label(bars, [number(rate) for rate in rates], padding=3)
        panel.set(title=f"{title}: durable steps a second", xlim=(0, 1.2 * max(rates)))
        panel.xaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_locator=NullLocator())
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.savefig(file, metadata={"Date": None, "Creator": None})
