"""An ordinary OpenAI Agents agent. The lines that name recoup are all that was changed."""

import os

from agents import Agent, Runner, function_tool

import recoup.openai_agents

BUDGET = {"cost": float(os.environ["CAP"]), "backoff": "1ms"}


@function_tool
def lookup(order: str) -> str:
    """Finds an order."""
    with open("effects", "a") as effects:
        print("lookup", file=effects)
    return f"{order} came to 40"


@function_tool(needs_approval=True)
def refund(order: str, amount: int) -> str:
    """Pays money back."""
    with open("effects", "a") as effects:
        print("refund", amount, file=effects)
    return f"refunded {amount}"


agent = Agent("support", model=os.environ["MODEL"], tools=[lookup, refund])
agent = recoup.openai_agents.with_recoup(agent, irreversible="refund")
result = recoup.protect("ticket", Runner.run_sync, budget=recoup.Budget(**BUDGET))(agent, "Refund order A7.")
answer = result.final_output
