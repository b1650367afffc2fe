"""Sending work back, declining it, typed questions, and successors."""

import asyncio
from decimal import Decimal
from typing import Literal

import pytest
from conftest import COMMAND, command, until
from pydantic import BaseModel, Field

import recoup

pytestmark = pytest.mark.usefixtures("each_store")


class Refund(BaseModel):
    amount: Decimal = Field(Decimal(40), gt=0)
    reason: Literal["late", "broken"]


def test_an_instruction_undoes_a_draft_and_has_it_written_again(ledger, face):
    done = []

    @face.step(compensate=lambda undo: done.append(f"undo {undo.artifact}"))
    def draft(cx):
        done.append("short" if cx.instructions else "long")
        return done[-1]

    @face.workflow()
    def write(run):
        text = yield draft(run)
        yield run.approval("ok", "Send it?", show=text, revises=draft)
        return text

    ledger.respond(face.gate(write, "demo").id, "instruct", "shorter")
    gate = face.gate(write, "demo")
    assert (gate.artifacts, "short" in gate.text) == ("short", True)
    ledger.respond(gate.id, "approve")
    assert face(write.run("demo")) == "short"
    assert done == ["long", "undo long", "short"]
    command("replay", "demo")


def test_a_decline_passes_except_exception_and_rejects_the_run_unless_it_is_caught(ledger):
    said = set()

    @ledger.workflow()
    def ask(run):
        try:
            run.approval("first", "One?")
        except recoup.Declined as declined:
            said.add((declined.by, declined.note))
        try:
            run.approval("second", "Two?")
        except Exception:
            return "swallowed"

    for _ in range(2):
        with pytest.raises(recoup.Waiting) as waiting:
            ask.run("demo")
        ledger.respond(waiting.value.gate.id, "decline", by="ana", note="no")
    with pytest.raises(recoup.Ended):
        ask.run("demo")
    assert ledger.status("demo").status == "rejected"
    assert said == {("ana", "no")}


def test_one_branch_is_declined_and_the_others_go_on(ledger):
    @ledger.workflow()
    async def tickets(run):
        async def review(name):
            try:
                await run.approval(name, "Keep it?")
            except recoup.Declined:
                return None
            return name

        return await asyncio.gather(review("a"), review("b"))

    with pytest.raises(recoup.Waiting):
        asyncio.run(tickets.run("demo"))
    for gate in ledger.inbox():
        ledger.respond(gate.id, "decline" if gate.step == "a" else "approve")
    assert asyncio.run(tickets.run("demo")) == [None, "b"]


def test_a_question_gives_a_model_and_refuses_a_wrong_field(ledger, face):
    told = []

    @face.workflow(notifiers={"finance": told.append})
    def refund(run):
        given = yield run.ask("how-much", "Refund?", returns=Refund, notify="finance")
        assert given == recoup.Answer(Refund(amount=Decimal("19.90"), reason="late"), "ana", None)
        return str(given.answer.amount)

    gate = face.gate(refund, "demo")
    assert [it.id for it in told] == [gate.id]
    with pytest.raises(recoup.Invalid, match="amount must be a number, above 0"):
        ledger.respond(gate.id, "provide", {"amount": -1, "reason": "late"})
    ledger.respond(gate.id, "provide", {"amount": "19.90", "reason": "late"}, by="ana")
    assert Decimal(face(refund.run("demo"))) == Decimal("19.90")


def test_a_worker_takes_up_a_successor_and_pays_nobody_twice(ledger):
    paid = []
    broken = {"ben"}

    @ledger.step(irreversible=True)
    def pay(cx, who):
        if who in broken:
            raise recoup.Deterministic("no account", committed=False)
        paid.append(who)

    @ledger.workflow()
    def payroll(run, people):
        for who in people:
            pay.using(name=who)(run, who)

    with pytest.raises(recoup.Waiting):
        payroll.run("demo", ["ana", "ben", "cy"])
    ledger.cancel("demo")
    broken.clear()
    plan = ledger.rerun("demo", dry_run=True)
    assert [(step.step, step.action) for step in plan.steps] == [("ana", "keep"), ("ben", "run")]
    with ledger.serve():
        successor = ledger.rerun("demo").run
        until(lambda: ledger.status(successor).status == "completed")
    assert paid == ["ana", "ben", "cy"]


def test_a_step_cannot_rerun(ledger):
    @ledger.step()
    def sly(cx):
        with pytest.raises(recoup.Invalid, match="a person's decision"):
            ledger.rerun("first", from_step="once")

    @ledger.step()
    def once(cx):
        pass

    once.run("first")
    sly.run("second")


def test_a_successor_does_not_keep_what_a_cancelled_step_returned_early(ledger, spawn):
    @ledger.step
    def rows(cx):
        if cx.run != "load":
            return "all"
        spawn(COMMAND, "cancel", "load")
        until(lambda: cx.interrupted)
        return "some"

    with pytest.raises(recoup.Ended):
        rows.run("load")
    assert rows.resume(ledger.rerun("load").run) == "all"
