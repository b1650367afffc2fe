"""The examples, and the Python in the manual."""

import re
import subprocess
import sys
from pathlib import Path

from conftest import PATIENCE

PACKAGE = Path(__file__).resolve().parents[1]
ROOT = PACKAGE.parents[1]


def output(*words):
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    return done.stdout


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def check(source):
    """Each line that prints has what it prints as its comment."""
    promised = re.findall(r"print\(.*\)  # (.*)", source)
    assert promised
    assert output("-c", source).splitlines() == promised


def test_the_agent():
    assert output(PACKAGE / "examples/agent.py").splitlines()[1:] == [
        "attempt 2, iteration 1: first draft",
        "attempt 2, iteration 2: ZeroDivisionError: division by zero",
        "def mean(xs): return sum(xs) / len(xs) if xs else 0",
        "cost: 0.04",
    ]


def test_the_langgraph_node():
    assert output(PACKAGE / "examples/langgraph_node.py").splitlines() == [
        *(f"invocation {n}: waiting at ticket-7:1 after 3 calls" for n in (1, 2, 3)),
        "Found: 3 pages mention refunds. That took 4 calls.",
    ]


def test_the_manual():
    check("\n".join(blocks("docs/python.md")))
