"""A support service whose conversations outlive any restart.

Start it with: uvicorn service:app --workers 2
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import Body, FastAPI, Header
from fastapi.responses import JSONResponse

import recoup

ledger = recoup.open()


def note(line: str) -> None:
    """Stands in for the services that a real step would call."""
    with open("effects.log", "a") as effects:
        print(line, file=effects)


@ledger.step(escalate=False)
async def personal_reply(cx: recoup.Context, amount: int) -> str:
    note(f"{cx.run} asked the model")
    raise ConnectionError("the model is not answering")


@ledger.step
async def plain_reply(cx: recoup.Context, amount: int) -> str:
    await asyncio.sleep(1)
    return f"Thank you for your payment of {amount}."


@ledger.step(irreversible=True)
async def send(cx: recoup.Context, reply: str) -> None:
    note(f"{cx.run} sent: {reply}")


@ledger.workflow(budget=recoup.Budget(timeout="30d"))
async def conversation(run: recoup.AsyncRun) -> str:
    payment = await run.receive("payment", timeout="14d")
    if payment is None:
        return "never paid"
    await run.sleep(os.environ.get("FOLLOW_UP_AFTER", "3d"))
    try:
        reply = await personal_reply(run, payment["amount"])
    except recoup.StepFailed:
        reply = await plain_reply(run, payment["amount"])
    await run.approval("review", "Send this reply?", show=reply)
    await send(run, reply)
    return reply


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with ledger.serve():
        yield


app = FastAPI(lifespan=lifespan)


@app.exception_handler(recoup.NoSuchRun)
@app.exception_handler(recoup.Invalid)
@app.exception_handler(recoup.Refused)
async def refuse(_: object, error: Exception) -> JSONResponse:
    return JSONResponse({"error": str(error)}, 404 if isinstance(error, recoup.NoSuchRun) else 400)


@app.put("/conversations/{id}")
async def begin(id: str) -> None:
    await conversation.start(id)


@app.post("/conversations/{id}/payment")
async def webhook(
    id: str, payment: Annotated[dict[str, Any], Body()], delivery: Annotated[str, Header()]
) -> None:
    await ledger.aio.send(id, "payment", payment, key=delivery)


@app.get("/conversations/{id}")
async def status(id: str) -> dict[str, object]:
    report = await ledger.aio.status(id)
    return {
        "status": report.status,
        "steps": {step.path: step.status for step in report.steps},
        "waits_for": report.waits_for,
    }
