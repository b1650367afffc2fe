"""LangGraph on SQLite, with each checkpoint written before the next step, as one node in a loop."""

import contextlib
import os
import sqlite3
import time
from typing import TypedDict

import contender
from contender import NUMBERS, PLACE, WORK
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import RetryPolicy


class Count(TypedDict):
    n: int
    steps: int


def step(state: Count) -> dict[str, int]:
    if WORK == "crash":
        contender.fail()
    if WORK == "resume" and state["n"] == NUMBERS[0]:
        contender.last_step(began)
    return {"n": state["n"] + 1}


os.makedirs(PLACE, exist_ok=True)
began = time.perf_counter()
builder = StateGraph(Count)
builder.add_node("step", step, retry_policy=RetryPolicy(max_attempts=3, initial_interval=0.001, jitter=False))
builder.add_edge(START, "step")
builder.add_conditional_edges("step", lambda state: "step" if state["n"] < state["steps"] else END)
graph = builder.compile(checkpointer=SqliteSaver(sqlite3.connect(f"{PLACE}/db", check_same_thread=False)))


def run(id: str, steps: int | None) -> None:
    config: RunnableConfig = {"configurable": {"thread_id": id}, "recursion_limit": 100_000}
    graph.invoke(None if steps is None else Count(n=0, steps=steps), config, durability="sync")


if WORK == "steps":
    contender.on_threads(run)
else:
    with contextlib.suppress(ConnectionError):
        run("only", NUMBERS[0] + 1 if contender.mark("starts") == 1 else None)
