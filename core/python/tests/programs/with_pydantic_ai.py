"""An ordinary Pydantic AI agent. The lines that name recoup are all that was changed."""

import os

from pydantic_ai import Agent

import recoup.pydantic_ai

BUDGET = {"cost": float(os.environ["CAP"]), "backoff": "1ms"}
agent = Agent(os.environ["MODEL"], capabilities=[recoup.pydantic_ai.Recoup(irreversible="refund")])


@agent.tool_plain
def lookup(order: str) -> str:
    """Finds an order."""
    with open("effects", "a") as effects:
        print("lookup", file=effects)
    return f"{order} came to 40"


@agent.tool_plain(requires_approval=True)
def refund(order: str, amount: int) -> str:
    """Pays money back."""
    with open("effects", "a") as effects:
        print("refund", amount, file=effects)
    return f"refunded {amount}"


result = recoup.protect("ticket", agent.run_sync, budget=recoup.Budget(**BUDGET))("Refund order A7.")
answer = result.output
