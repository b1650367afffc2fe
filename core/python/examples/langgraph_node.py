"""A LangGraph node whose budget survives the graph being invoked again.

This node's search gets three attempts in all, however often the graph is invoked, until a person
says that something has changed.
"""

import tempfile
from typing import TypedDict

from langgraph.graph import END, START, StateGraph

import recoup

folder = tempfile.TemporaryDirectory()
ledger = recoup.open(folder.name)
service = {"calls": 0, "up": False}


class State(TypedDict, total=False):
    ticket: str
    question: str
    answer: str
    gate: str


@ledger.step(attempts=3, backoff="10ms")
def search(cx: recoup.Context, question: str) -> str:
    service["calls"] += 1
    if not service["up"]:
        raise ConnectionError("the search service is down")
    return f"3 pages mention {question}"


def research(state: State) -> State:
    try:
        return {"answer": search.run(state["ticket"], question=state["question"])}
    except recoup.Waiting as waiting:
        return {"gate": waiting.gate.id}


def reply(state: State) -> State:
    return {"answer": f"Found: {state['answer']}."}


builder = StateGraph(State)
builder.add_node(research)
builder.add_node(reply)
builder.add_edge(START, "research")
builder.add_conditional_edges("research", lambda state: END if "gate" in state else "reply")
graph = builder.compile()

with folder:
    ticket: State = {"ticket": "ticket-7", "question": "refunds"}
    for invocation in (1, 2, 3):
        gate = graph.invoke(ticket)["gate"]
        print(f"invocation {invocation}: waiting at {gate} after {service['calls']} calls")

    service["up"] = True
    ledger.respond(gate, "fixed", "the search service is back")
    print(graph.invoke(ticket)["answer"], f"That took {service['calls']} calls.")
