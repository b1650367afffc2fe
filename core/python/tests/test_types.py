"""Values follow their annotations, on the first pass and on every later one."""

import enum
import json
import subprocess
import sys
from dataclasses import dataclass
from datetime import datetime, timezone
from decimal import Decimal
from pathlib import Path
from typing import TypedDict
from uuid import UUID

import pytest
from pydantic import BaseModel, Field, SecretStr

import recoup


class Plan(enum.Enum):
    FREE = "free"
    PAID = "paid"


class Invoice(BaseModel):
    total: Decimal
    plan: Plan
    due_on: datetime = Field(alias="dueOn")


@dataclass
class Scan:
    image: bytes
    size: tuple[int, int]


class Loose(TypedDict):
    name: str


class Login(BaseModel):
    password: SecretStr


NOON = datetime(2026, 5, 1, 12, tzinfo=timezone.utc)
VALUES = [
    (Invoice, Invoice(total=Decimal("19.90"), plan=Plan.PAID, dueOn=NOON)),
    (Scan, Scan(b"\xff\x00", (3, 4))),
    (Decimal, Decimal("0.10")),
    (UUID, UUID(int=7)),
    (Plan, Plan.PAID),
    (tuple[int, str], (1, "a")),
    (bytes, b"\xfe"),
    (dict[int, list[datetime]], {1: [NOON]}),
    (frozenset[str], frozenset("abc")),
    (Loose, {"name": "a", "extra": 1}),
]


@pytest.mark.parametrize(("hint", "value"), VALUES)
def test_a_value_is_the_same_wherever_and_whenever_it_is_seen(ledger, hint, value):
    seen = []

    @ledger.step(verify=seen.append, compensate=lambda work: seen.append(work.artifact))
    def echo(cx, given: hint) -> hint:
        return given

    @ledger.workflow
    def flow(run, given: hint) -> hint:
        seen.extend([given, echo(run, given)])
        run.approval("ok", "Fine?", show=[given])
        return given

    for id, response in [("kept", "approve"), ("undone", "reject")]:
        with pytest.raises(recoup.Waiting) as waiting:
            flow.run(id, value)
        ledger.respond(waiting.value.gate.id, response)
    with pytest.raises(recoup.Ended):
        flow.resume("undone")
    seen += [flow.resume("kept"), flow.run("kept", value), flow.start("kept", value).result()]
    assert [(type(it), it) for it in seen] == [(type(value), value)] * 12
    if isinstance(value, Decimal):
        assert {str(it) for it in seen} == {"0.10"}


@pytest.mark.parametrize("hint", [subprocess.Popen, list[type], Login])
def test_a_type_that_cannot_be_stored_is_refused_when_its_function_is_decorated(hint):
    def pay(cx) -> hint: ...

    with pytest.raises(TypeError, match=r"pay returns .*, which cannot be stored"):
        recoup.step(pay)


def test_a_name_in_quotes_may_be_local_or_come_later(ledger):
    @dataclass
    class Local:
        plan: Plan

    @ledger.step
    def local(cx) -> "Local":
        return Local(Plan.FREE)

    assert local.run("a") == Local(Plan.FREE)
    program = {"step": ledger.step}
    source = "@step\ndef f(cx: 'Unknown') -> 'Later': return 1\nfrom decimal import Decimal as Later"
    exec(source, program)
    assert repr(program["f"].run("b")) == "Decimal('1')"


def test_a_value_that_belies_its_annotation_is_not_quoted(ledger):
    @ledger.step
    def wrong(cx) -> Invoice:
        return {"total": "hunter2"}

    with pytest.raises(recoup.Waiting, match="total Input should be a valid decimal") as waiting:
        wrong.run("demo")
    assert "hunter2" not in str(waiting.value)


def test_a_set_is_the_same_argument_in_another_process(ledger, host, monkeypatch):
    for seed in "123":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        program = host("""
            @ledger.step
            def count(cx, tags: set[str]): return len(tags)
            print(count.run("demo", set("abcdefgh")))""")
        assert program.communicate() == ("8\n", "")


def test_a_provided_value_reaches_its_parameter_as_its_type(ledger):
    @ledger.step(irreversible=True)
    def pay(cx, amount: Decimal, tries=1, tags: tuple[str, ...] = ()):
        if amount > 100:
            raise recoup.DataGap(missing=["amount"], committed=False)
        return repr((amount, tries, tags))

    for provided, message in [
        ({"amount": "lots"}, "missing amount"),
        ({"AMOUNT": "19.90", "tries": "2", "tags": '["a"]'}, "not a decimal.Decimal"),
    ]:
        with pytest.raises(recoup.Waiting, match=message) as waiting:
            pay.run("demo", Decimal(400))
        ledger.respond(waiting.value.gate.id, "provide", provided)
    assert pay.run("demo", Decimal(400)) == "(Decimal('19.90'), 2, ('a',))"


TYPED = """
from decimal import Decimal

from typing_extensions import assert_type

import recoup
from recoup.testing import Rig


@recoup.step(attempts=2)
def price(cx: recoup.Context, item: str) -> Decimal:
    return Decimal(1)


@recoup.step(optional=True)
async def rank(cx: recoup.Context) -> int:
    return 1


class Bank:
    @recoup.step(irreversible=True)
    def pay(self, cx: recoup.Context, amount: Decimal) -> str:
        return "paid"


@recoup.workflow
async def order(run: recoup.AsyncRun, item: str) -> Decimal:
    assert_type(await rank(run), int | None)
    assert_type(await price.using(optional=True)(run, item), Decimal | None)
    assert_type(await Bank().pay(run, Decimal(1)), str)
    await price(run, 1)  # wrong
    return await price.using(name="again")(run, item)


def ask(prompt: str) -> int:
    return len(prompt)


with Rig() as rig:
    assert_type(price.run("a", "pear"), Decimal)
    assert_type(recoup.protect("b", ask, wait=True)("Hello"), int)
"""


def test_a_users_typed_code_passes_mypy_and_pyright_but_for_its_mistake():
    Path("shop.py").write_text(TYPED)
    wrong = next(number for number, line in enumerate(TYPED.splitlines(), 1) if "# wrong" in line)

    def check(*words):
        return subprocess.run(
            [sys.executable, "-m", *words, "shop.py"], capture_output=True, text=True
        ).stdout

    said = check("mypy", "--strict", "--follow-imports=silent")
    assert {int(line.split(":")[1]) for line in said.splitlines() if ": error" in line} == {wrong}, said
    said = json.loads(check("pyright", "--outputjson", "--pythonpath", sys.executable))["generalDiagnostics"]
    assert {it["range"]["start"]["line"] + 1 for it in said} == {wrong}, said


@dataclass
class Paid:
    id: str


@dataclass
class Refused:
    id: str


class Rounded(BaseModel):
    limit: float | None


@pytest.mark.parametrize(
    ("hint", "value"),
    [(Paid | Refused, Refused("a")), (str | datetime, NOON), (Rounded, Rounded(limit=float("inf")))],
)
def test_a_value_that_would_read_back_as_another_is_refused(ledger, hint, value):
    @ledger.step
    def make(cx) -> hint:
        return value

    with pytest.raises(recoup.Waiting, match="would read back as another value"):
        make.run("demo")
