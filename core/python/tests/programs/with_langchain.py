"""An ordinary LangChain agent. The lines that name recoup are all that was changed."""

import os

from langchain.agents import create_agent

import recoup.langchain

BUDGET = {"cost": float(os.environ["CAP"]), "backoff": "1ms"}


def lookup(order: str) -> str:
    """Finds an order."""
    with open("effects", "a") as effects:
        print("lookup", file=effects)
    return f"{order} came to 40"


def refund(order: str, amount: int) -> str:
    """Pays money back."""
    with open("effects", "a") as effects:
        print("refund", amount, file=effects)
    return f"refunded {amount}"


middleware = [recoup.langchain.Recoup(interrupt_on={"refund": True}, irreversible="refund")]
agent = create_agent(os.environ["MODEL"], [lookup, refund], middleware=middleware)
result = recoup.protect("ticket", agent.invoke, budget=recoup.Budget(**BUDGET))({"messages": "Refund A7."})
answer = result["messages"][-1].text
