"""A step is known by what it was called with, and an approval by what it showed."""

import asyncio
import json
from collections import namedtuple
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from enum import Enum
from pathlib import Path

import pydantic
import pytest
from conftest import PATIENCE, attempts, command

import recoup

pytestmark = pytest.mark.usefixtures("each_store")


def test_an_approval_holds_only_for_what_it_showed(face, ledger):
    amounts = [5]
    paid = []
    pay = face.step(name="pay", irreversible=True)(lambda cx, amount: paid.append(amount))

    @face.workflow()
    def flow(run):
        yield run.approval("ok", "Pay?", show=amounts[-1])
        yield pay(run, amounts[-1])

    ledger.respond(face.gate(flow, "r").id, "approve")
    amounts.append(5000)
    gate = face.gate(flow, "r")
    assert (gate.diagnosis, gate.item, paid) == ("approval", None, [])
    assert gate.differences == [recoup.Difference("artifacts", 5, 5000)]
    ledger.respond(gate.id, "approve")
    face(flow.run("r"))
    assert (paid, ledger.status("r").steps[0].item) == ([5000], None)


def calling(face, call):
    """A workflow that makes one call and then waits, so that it can be gone through again."""

    @face.workflow()
    def flow(run):
        value = yield call(run)
        yield run.approval("end", "Done?")
        return value

    return flow


@pytest.mark.parametrize(("answer", "value"), [(["confirm"], 1), (["fixed", "it is 2 now"], 2)])
@pytest.mark.parametrize("kind", ["step", "workflow"])
def test_other_arguments_ask_a_person(face, ledger, kind, answer, value):
    echo = face.step(name="echo")(lambda cx, n: n)

    def inner(run, n):
        yield echo(run, 0)
        return n

    callee = echo if kind == "step" else face.workflow()(inner)
    first = face.gate(calling(face, lambda run: callee(run, 1)), "r")
    changed = calling(face, lambda run: callee(run, n=2))
    ledger.respond(first.id, "approve")
    gate = face.gate(changed, "r")
    assert (gate.diagnosis, gate.differences) == ("diverged", [recoup.Difference("n", 1, 2)])
    ledger.respond(gate.id, *answer)
    assert face(changed.run("r")) == value


def test_a_list_in_another_order_pays_nobody_twice(face, ledger):
    orders = ["A", "B"]
    paid = []
    pay = face.step(irreversible=True)(lambda cx, order: paid.append(order))

    @face.workflow()
    def flow(run):
        for place, order in enumerate(orders):
            yield pay.using(name=f"pay-{place}")(run, order)
            yield run.approval(f"next-{place}", "Go on?")

    ledger.respond(face.gate(flow, "r").id, "approve")
    orders.reverse()
    gate = face.gate(flow, "r")
    assert (gate.diagnosis, gate.offers) == ("diverged", ["confirm", "reject"])
    ledger.respond(gate.id, "confirm")
    gate = face.gate(flow, "r")
    assert (gate.step, gate.diagnosis, paid) == ("pay-1", "in-doubt", ["A"])


@dataclass
class Charge:
    amount: Decimal
    client: object = field(default_factory=object)
    calls: int = field(default=0, compare=False)


class Refund(Charge):
    pass


class Order(pydantic.BaseModel):
    amount: int


Login = namedtuple("Login", "user password")
Colour = Enum("Colour", "RED BLUE")
ENDLESS = []
ENDLESS.append(Charge(ENDLESS))

# A value, one that is the same work, and one that is other work.
VALUES = {
    "decimal": (Decimal("5.00"), Decimal("5.00"), Decimal("5000.00")),
    "dataclass": (Charge(Decimal(5)), Charge(Decimal(5), calls=3), Charge(Decimal(6))),
    "class": (Charge(Decimal(5)), Charge(Decimal(5)), Refund(Decimal(5))),
    "model": (Order(amount=5), Order(amount=5), Order(amount=6)),
    "set": ({0, 8, "a"}, {"a", 8, 0}, {0, 8}),
    "client": ({"to": "A", "via": object()}, {"via": object(), "to": "A"}, {"to": "B", "via": object()}),
    "keys": ({1: "a", (2, 3): "b"}, {(2, 3): "b", 1: "a"}, {1: "a", (2, 4): "b"}),
    "secret": (Login("ann", "hush-first"), Login("ann", "hush-second"), Login("bob", "hush-third")),
    "bytes": (b"\xff1", bytearray(b"\xff1"), b"\xff2"),
    "date": (date(2030, 1, 1), date(2030, 1, 1), date(2030, 1, 2)),
    "enum": (Colour.RED, Colour.RED, Colour.BLUE),
    "nan": (float("nan"), float("nan"), float("inf")),
    "bool": (1, 1, True),
    "surrogate": ("\udc80", "\udc80", "\udc81"),
}


def test_values_are_compared_as_far_as_they_can_be(face, ledger):
    take = face.step(name="take")(lambda cx, value: None)
    for kind, values in VALUES.items():
        for value, diagnosis in zip(values, ["approval", "approval", "diverged"], strict=True):
            with pytest.raises(recoup.Waiting) as waiting:
                face(calling(face, lambda run, value=value: take(run, value)).run(kind))
            assert {gate.diagnosis for gate in waiting.value.gates} == {"approval", diagnosis}, kind
    assert "hush" not in command("inbox", "--json")
    for value in [object(), ENDLESS, lambda: None]:
        assert face.gate(calling(face, lambda run, value=value: take(run, value)), "opaque").step == "end"


def test_the_spelling_of_a_call_does_not_matter(face, ledger):
    @face.step(name="send", ignore=["trace", "at"])
    def old(cx, to, /, *parts, api_key, trace=None, **more):
        pass

    @face.step(name="send", ignore=["trace", "at"])
    def new(cx, to, /, *parts, api_key, copy=(), trace=None, **more):
        pass

    def differences(call):
        with pytest.raises(recoup.Waiting) as waiting:
            face(calling(face, call).run("r"))
        return [each.name for gate in waiting.value.gates for each in gate.differences]

    assert not differences(lambda run: old(run, "A", 1, api_key="first", to=0, cc=1, trace=1, at=1))
    assert not differences(lambda run: new(run, "A", 1, cc=1, to=0, api_key="second", copy=[], at=2))
    changed = differences(lambda run: new(run, "A", 1, 2, api_key="", copy=["B"], to=1))
    assert changed == ["cc", "copy", "more.to", "parts"]


def test_only_an_argument_can_be_ignored(face):
    for ignore in ["tarce", ["trace", "cx"], 5]:
        with pytest.raises(recoup.Invalid, match=r"send has no argument .* to ignore"):
            face.step(name="send", ignore=ignore)(lambda cx, trace: None)


def test_a_step_gets_its_arguments_as_they_were_at_the_call(face, ledger):
    echo = face.step()(lambda cx, order: order["to"])

    @ledger.workflow
    async def flow(run):
        order = {}
        calls = []
        for to in "AB":
            order["to"] = to
            calls.append(echo.using(name=to)(run, order))
        return await asyncio.gather(*calls)

    assert asyncio.run(flow.run("r")) == ["A", "B"]


def test_a_set_is_the_same_in_another_process(host, monkeypatch):
    source = """
        take = ledger.step(name="take")(lambda cx, names: None)
        flow = ledger.workflow(name="flow")(lambda run: [take(run, set("abcdefgh")), run.approval("ok", "?")])
        try:
            flow.run("r")
        except recoup.Waiting as waiting:
            print(*(gate.diagnosis for gate in waiting.gates))
    """
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        assert host(source).communicate(timeout=PATIENCE) == ("approval\n", "")


def test_a_jobs_brief_is_compared_unless_it_is_ignored(face, ledger):
    engines = recoup.Engines()
    engines.door("echo")(lambda call: "done")

    def job(brief, **more):
        terms = {"engine": "echo", "engines": engines, "folder": None}
        return calling(face, lambda run: run.dispatch("job", brief, **terms, **more))

    ledger.respond(face.gate(job("one"), "r").id, "approve")
    assert face.gate(job("two"), "r").differences == [recoup.Difference("brief", "one", "two")]
    ledger.respond(face.gate(job("one"), "s").id, "approve")
    assert face(job("two", ignore=["brief"]).run("s")) == "done"
    with pytest.raises(recoup.Invalid, match="no argument 'breif'"):
        face(job("one", ignore="breif").run("t"))


def test_a_job_is_refused_in_another_folder(face, ledger):
    folders = []
    engines = recoup.Engines()

    @engines.door("halting")
    def halting(call):
        folders.append(call.folder.name)
        raise KeyboardInterrupt

    def flow(folder):
        return calling(face, lambda run: run.dispatch("job", "go", **terms, folder=folder))

    terms = {"engine": "halting", "engines": engines}
    for name in "ab":
        Path(name).mkdir()
    for start in [
        lambda folder: face.dispatch("j", "go", **terms, folder=folder),
        lambda folder: face(flow(folder).run("r")),
    ]:
        with pytest.raises(KeyboardInterrupt):
            start("a")
        with pytest.raises(recoup.Invalid, match=r"began in .*/a; go on with it from that folder"):
            start("b")
    assert folders == ["a", "a"]


@pytest.mark.parametrize(
    ("own", "budget", "generations"),
    [({}, None, 1), ({"generations": 2}, None, 2), ({}, 2, 2), ({}, 3, 3)],
)
def test_a_called_workflow_repeats_only_if_generations_were_set(face, ledger, own, budget, generations):
    @face.step(attempts=1)
    def build(cx):
        raise recoup.Failure("down", state=str(cx.attempt))

    fetch = face.step(name="fetch")(lambda cx: None)

    @face.workflow(**own)
    def inner(run):
        yield fetch(run)
        yield build(run)

    @face.workflow()
    def outer(run):
        yield run.approval("start", "Go?")
        yield inner(run)

    budgeted = outer.using(budget=recoup.Budget(generations=budget))
    ledger.respond(face.gate(budgeted, "r").id, "approve")
    # The budget on record stands for a later driver that names none.
    gate = face.gate(outer if budget == 2 else budgeted, "r")
    assert gate.step == ("inner/build" if generations == 1 else "inner")
    assert attempts(ledger, "r")["inner/fetch"] == generations


def test_an_exception_between_steps_is_recorded_and_holds_nothing_up(face, ledger):
    errors = [KeyError("no hush-hush-1"), KeyboardInterrupt(), asyncio.CancelledError()]
    told = []
    first = face.step(name="first")(lambda cx: 1)

    @face.workflow(tiers=[recoup.Tier("1h", told.append)])
    def flow(run, api_key):
        yield first(run)
        if errors:
            raise errors[-1]
        return "fine"

    while errors:
        assert not ledger.inbox()
        with pytest.raises(type(errors[-1])) as raised:
            face(flow.run("r", "hush-hush-1"))
        error = errors.pop()
    (gate,) = ledger.inbox()
    assert raised.value is error
    assert (gate.diagnosis, gate.message) == ("exception", "KeyError: 'no [secret]'")
    assert [each.id for each in told] == [gate.id]
    assert json.loads(command("status", "r", "--json"))["status"] == "escalated"
    assert (face(flow.resume("r")), ledger.inbox(), attempts(ledger, "r")) == ("fine", [], {"first": 1})
