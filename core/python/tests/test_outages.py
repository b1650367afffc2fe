"""Steps and verifiers that meet an outage."""

import asyncio

import pytest

import recoup


def test_many_runs_outlast_an_outage_with_no_gate_and_no_further_attempt(ledger):
    refused = set()

    @ledger.step(backoff="20ms")
    async def ask(cx):
        if len(refused) < 200:
            refused.add(cx.run)
            raise recoup.Unavailable("HTTP 503")
        return cx.attempt

    async def main():
        return await asyncio.gather(*(ask.run(f"r{n}") for n in range(200)))

    assert asyncio.run(main()) == [1] * 200
    assert ledger.inbox() == []


def test_a_lasting_outage_ends_at_a_gate_after_exactly_its_waits(face):
    calls = []

    @face.step(waits=2)
    def ask(cx):
        calls.append((cx.attempt, cx.key))
        cx.charge(1)
        raise recoup.Unavailable("HTTP 503")

    gate = face.gate(ask, "r")
    assert (gate.diagnosis, gate.message, calls) == ("transient", "HTTP 503", [calls[0]] * 3)
    assert face.ledger.status("r").cost == 3


def test_a_later_driver_asks_an_unavailable_verifier_about_the_stored_draft(ledger):
    drafts, judged = [], []

    def define(ledger):
        def verify(value):
            judged.append(value)
            if len(judged) == 1:
                ledger.stop()
                raise recoup.Unavailable("HTTP 529")

        @ledger.step(verify=verify, backoff="10ms")
        def write(cx):
            drafts.append(cx.attempt)
            return {"text": "é"}

        return write

    with pytest.raises(recoup.Stopped):
        define(recoup.open()).run("r")
    assert define(ledger).run("r") == {"text": "é"}
    assert (drafts, judged) == ([1], [{"text": "é"}] * 2)


def test_the_runs_budget_sets_the_waits(face):
    calls = []

    @face.step(budget=recoup.Budget(waits=1))
    def ask(cx):
        calls.append(cx.attempt)
        raise recoup.Unavailable

    assert (face.gate(ask, "r").diagnosis, calls) == ("transient", [1, 1])


def test_a_context_from_before_a_wait_cannot_charge_again(ledger):
    contexts = []

    @ledger.step(backoff="0s")
    def ask(cx):
        contexts.append(cx)
        if len(contexts) == 1:
            cx.charge(5)
            raise recoup.Unavailable("HTTP 503")
        with pytest.raises(recoup.Refused):
            contexts[0].charge(1)

    ask.run("r")
    assert ledger.status("r").cost == 5
