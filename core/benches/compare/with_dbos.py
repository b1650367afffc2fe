"""DBOS on SQLite, or at a PostgreSQL URL. WAL=1 in the environment puts SQLite in WAL mode."""

import contextlib
import os
import sqlite3
import time

import contender
from contender import NUMBERS, PLACE, WORK
from dbos import DBOS, SetWorkflowID, error

url = PLACE.replace("postgres://", "postgresql://") if "://" in PLACE else f"sqlite:///{PLACE}/db"
if url.startswith("sqlite"):
    os.makedirs(PLACE, exist_ok=True)
if os.environ.get("WAL"):
    with contextlib.closing(sqlite3.connect(f"{PLACE}/db")) as database:
        database.execute("PRAGMA journal_mode=WAL")

began = time.perf_counter()
DBOS(config={"name": "bench", "system_database_url": url, "log_level": "CRITICAL"})


@DBOS.step()
def nothing(n: int) -> int:
    return n


@DBOS.step()
def last() -> None:
    contender.last_step(began)


@DBOS.step(retries_allowed=True, max_attempts=3, interval_seconds=0.001)
def fail() -> None:
    contender.fail()


@DBOS.workflow()
def chain(steps: int) -> None:
    for n in range(steps):
        nothing(n)
    if WORK == "resume":
        last()
    if WORK == "crash":
        fail()


def run(id: str, steps: int) -> None:
    with SetWorkflowID(id):
        chain(steps)


DBOS.launch()
if WORK == "steps":
    contender.on_threads(run)
else:
    with contextlib.suppress(error.DBOSMaxStepRetriesExceeded):
        # Launching has recovered a workflow that was cut short, and calling it too would run it twice.
        if contender.mark("starts") > 1:
            DBOS.retrieve_workflow("only").get_result()
        else:
            run("only", NUMBERS[0] if WORK == "resume" else 0)
DBOS.destroy()
