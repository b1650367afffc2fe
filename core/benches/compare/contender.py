"""What the Python contenders share. Each is started as `FILE WORK PLACE NUMBER…`, and prints seconds."""

import os
import signal
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

WORK, PLACE = sys.argv[1:3]
NUMBERS = [int(number) for number in sys.argv[3:]]


def kill_self() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def mark(name: str) -> int:
    """Counts a call in a file, which outlives this process."""
    with open(f"{PLACE}.{name}", "a") as tally:
        tally.write(".")
        return tally.tell()


def fail() -> None:
    """Always fails, and kills its process in the execution named, or in each if that is 0."""
    if NUMBERS[0] in (mark("executions"), 0):
        kill_self()
    raise ConnectionError("it fails")


def last_step(began: float) -> None:
    """Kills its process the first time. After that, it ends the measurement."""
    seconds = time.perf_counter() - began
    if mark("last") == 1:
        kill_self()
    print(seconds, flush=True)
    os._exit(0)


def start() -> float:
    """Says that it is ready, and waits for its standard input to end, so that several can start together."""
    print("ready", flush=True)
    sys.stdin.read()
    return time.perf_counter()


def on_threads(chain: Callable[[str, int], object]) -> None:
    """Times several runs at once, after one that warms the database."""
    runs, steps = NUMBERS
    chain(f"warm-{os.getpid()}", 1)
    began = start()
    with ThreadPoolExecutor(runs) as pool:
        list(pool.map(lambda n: chain(f"r{n}-{os.getpid()}", steps), range(runs)))
    print(time.perf_counter() - began)
