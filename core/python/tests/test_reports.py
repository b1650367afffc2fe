"""The facts that steps and doors report, and the secrets that stay out of all that is shown."""

from datetime import datetime, timedelta, timezone
from decimal import Decimal

import pytest
from conftest import attempts

import recoup

pytestmark = pytest.mark.usefixtures("each_store")


def test_retry_after_takes_what_a_header_holds(face, ledger):
    @face.step(attempts=2, backoff="0s", budget=recoup.Budget(timeout="1h"))
    def call(cx):
        raise recoup.Failure("429", retry_after=wait)

    tomorrow = datetime.now(timezone.utc) + timedelta(days=1)
    short = ["0.01", 0, 0.01, b"0", "", "Wed, 01 Jan 2020 00:00:00 GMT", timedelta(-1), datetime(2020, 1, 1)]
    # A wait that would pass the run's deadline opens the gate at once.
    long = ["7200", 7200, "2h", tomorrow, "Fri, 01 Jan 2999 00:00:00 GMT"]
    for number, wait in enumerate(short + long):
        gate = face.gate(call, f"r{number}")
        spent = attempts(ledger, gate.run)["call"]
        assert (gate.diagnosis, gate.message, spent) == ("transient", "429", 2 if wait in short else 1), wait


def test_a_flaw_in_a_report_leaves_its_ending(ledger):
    engines = recoup.Engines()
    engines.door("a")(
        lambda call: recoup.Report("exhausted", OSError("429"), cost=Decimal("0.5"), tokens=8.0)
    )
    engines.door("b")(lambda call: recoup.Report("finished", None, result="done", cost=float("nan")))
    job = ledger.dispatch("j", "go", engine=["a", "b"], engines=engines, folder=None)
    first, second = job.chain
    assert (first.ending, first.reason, first.cost, first.tokens) == ("exhausted", "429", 0.5, 8)
    assert (job.result, second.cost) == ("done", None)
    assert "`cost` is not a number" in second.reason


def test_the_logger_and_a_brief_get_no_secret(face, ledger, caplog):
    secret = "hush-input"
    briefs = []
    engines = recoup.Engines()

    def leak(_):
        raise OSError(f"refused {secret}")

    engines.door("a")(leak)
    engines.door("b")(lambda call: briefs.append(call.brief) or "done")
    book = face.step(name="book", compensate=leak)(lambda cx: 1)

    @face.workflow(tiers=[recoup.Tier("1h", leak)], budget=recoup.Budget(backoff="0s"))
    def flow(run, token):
        yield book(run)
        yield run.dispatch("job", f"Use {token}.", engine=["a", "b"], engines=engines, folder=None)
        yield run.approval("ask", "Go on?")

    ledger.respond(face.gate(flow, "r", secret).id, "reject")
    with pytest.raises(recoup.Ended):
        face(flow.resume("r"))
    for what in ["the door a", "a tier's notify", "the compensator of book"]:
        assert f"{what} failed\nTraceback" in caplog.text
    assert "refused [secret]" in caplog.text
    assert secret not in caplog.text
    assert not any(record.exc_info for record in caplog.records)
    assert briefs == ["Use [secret].\n\n## Input: token\n\n[secret] (whole in $RECOUP_INPUT_TOKEN)"]


def test_an_approval_that_is_asked_again_masks_both_sides(face, ledger, monkeypatch):
    @face.workflow()
    def flow(run):
        yield run.approval("ask", "Go on?", show={"amount": amount, "as": "hush-env"})
        yield run.approval("last", "Sure?")

    monkeypatch.setenv("MYSQL_PWD", "hush-env")
    amount = 5
    ledger.respond(face.gate(flow, "r").id, "approve")
    amount = 6
    face.gate(flow, "r")
    monkeypatch.delenv("MYSQL_PWD")
    was, now = ({"amount": amount, "as": "[secret]"} for amount in (5, 6))
    (gate,) = ledger.inbox()
    assert (gate.artifacts, gate.differences) == (now, [recoup.Difference("artifacts", was, now)])


def test_an_argument_that_may_be_an_id_is_masked_and_still_compared(face, ledger):
    capture = face.step(name="capture")(lambda cx, authorization: 1)

    @face.workflow()
    def flow(run):
        yield capture(run, ids.pop())
        yield run.approval("ask", "Go on?")

    ids = ["auth_100002", "auth_100001"]
    ledger.respond(face.gate(flow, "r").id, "approve")
    assert face.gate(flow, "r").differences == [recoup.Difference("authorization", "[secret]", "[secret]")]
