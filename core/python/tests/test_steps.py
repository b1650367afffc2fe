"""One wrapped function, plain and async."""

import asyncio
import pickle
from datetime import timedelta
from unittest.mock import Mock

import pytest
from conftest import attempts, command

import recoup


def test_a_completed_step_does_not_run_again(face):
    calls = []

    @face.step()
    def double(cx, n):
        calls.append((cx.run, cx.step, cx.attempt, cx.inputs))
        return {"twice": (n * 2, "é")}

    assert face(double.run("r", 10**30)) == face(double.run("r", n=10**30)) == {"twice": [2 * 10**30, "é"]}
    assert calls == [("r", "double", 1, {"n": str(10**30)})]


def test_a_spent_budget_stays_spent(face, ledger):
    keys = []

    @face.step(attempts=2)
    def flaky(cx):
        keys.append(cx.key)
        if not cx.responses:
            raise OSError("down")
        return [failure.message for failure in cx.failures]

    gate = face.gate(flaky, "r")
    assert (gate.id, gate.diagnosis, gate.budgets.attempts_left) == ("r:1", "transient", 0)
    assert (face.gate(flaky.using(attempts=9), "r"), len(keys)) == (gate, 2)
    assert [ledger.respond(gate.id, "retry"), ledger.respond(gate.id, "retry")] == [True, False]
    assert face(flaky.run("r")) == ["OSError: down"] * 2
    assert keys == keys[:1] * 3


def test_the_traceback_is_kept_and_the_signature_ignores_it(face, ledger):
    def here(text):
        raise ValueError(text)

    def there(text):
        raise ValueError(text)

    @face.step(attempts=2)
    def leak(cx, api_key):
        (here, there)[cx.attempt - 1](f"{api_key} \udc80 refused by {object()!r}")

    with pytest.raises(recoup.Waiting) as waiting:
        face(leak.run("r", api_key="hunter2hunter2"))
    first, second = waiting.value.gate.failures
    assert first.signature == second.signature
    assert isinstance(waiting.value.__cause__, ValueError)
    logs = ledger.log("r", "leak", 1), ledger.log("r", "leak", 2)
    assert ("in here" in logs[0], "in there" in logs[1]) == (True, True)
    assert "hunter2" not in repr((logs, waiting.value.gate))
    assert pickle.loads(pickle.dumps(waiting.value)).gate == waiting.value.gate


def test_a_data_gap_takes_data_and_refusals_are_typed(face, ledger):
    @face.step()
    def pick(cx):
        if "repo" not in cx.inputs:
            raise recoup.DataGap(missing=["repo"])
        return cx.inputs["repo"]

    gate = face.gate(pick, "r")
    assert (gate.missing, ledger.inbox()) == (["repo"], [gate])
    with pytest.raises(recoup.NotOffered) as refused:
        ledger.respond(gate.id, "retry")
    assert refused.value.offers == gate.offers
    for error, words in [
        (recoup.Disguised, ("r:1", "provide", {"other": "x"})),
        (recoup.NoSuchGate, ("r:2", "reject")),
        (recoup.NoSuchRun, ("s:1", "reject")),
        (recoup.Invalid, ("r:1", "provide", "repo=x")),
        (recoup.Invalid, ("r:1", "reject", "why")),
        (recoup.Invalid, ("r:1", "shrug")),
    ]:
        with pytest.raises(error):
            ledger.respond(*words)
    ledger.respond(gate.id, "provide", {"repo": "acme"}, by="ops")
    with pytest.raises(recoup.Answered) as answered:
        ledger.respond(gate.id, "reject")
    assert (answered.value.won, answered.value.by) == ("provide", "ops")
    assert face(pick.run("r")) == "acme"


def test_a_critique_feeds_the_next_iteration(face):
    seen = []

    def verify(n):
        if n == 2:
            raise AssertionError("still too small")
        return "too small" if n == 1 else True

    @face.step(verify=verify)
    def count(cx):
        seen.append(cx.critique)
        return cx.iteration

    assert face(count.run("r")) == 3
    assert seen == [None, "too small", "AssertionError: still too small"]
    for number, verdict in enumerate([False, "", 0, []]):
        face.gate(count.using(verify=lambda _, verdict=verdict: verdict), f"refused-{number}")


def test_cost_is_limited_and_granted(face, ledger):
    @face.step(budget=recoup.Budget(cost=1))
    def spend(cx):
        with pytest.raises(recoup.Invalid):
            cx.charge(-1)
        for _ in range(10):
            cx.charge(0.1)
        assert cx.attempt == 2

    gate = face.gate(spend, "r")
    assert (gate.diagnosis, ledger.status("r").cost) == ("over-budget", 1)
    ledger.respond(gate.id, "grant", 5)
    face(spend.run("r"))
    assert ledger.status("r").cost == 2


def test_an_irreversible_step_is_in_doubt_unless_it_says_otherwise(face, ledger):
    @face.step(irreversible=True)
    def pay(cx):
        if cx.attempt == 1:
            raise recoup.Failure("429", committed=False, retry_after=timedelta(milliseconds=5))
        raise TimeoutError

    gate = face.gate(pay, "r")
    assert (gate.diagnosis, attempts(ledger, "r")) == ("in-doubt", {"pay": 2})
    ledger.respond(gate.id, "confirm", {"receipt": 7})
    assert face(pay.run("r")) == {"receipt": 7}


@pytest.mark.parametrize("value", [{1, 2}, float("nan"), [{1: "a"}], b"x", "\udc80", object()], ids=type)
def test_what_json_cannot_store_fails_clearly(face, ledger, value):
    @face.step()
    def odd(cx, given=None):
        return value

    gate = face.gate(odd, "r")
    assert (gate.diagnosis, attempts(ledger, "r")) == ("deterministic", {"odd": 1})
    assert gate.message.startswith("its value cannot be stored as JSON")
    with pytest.raises(recoup.Invalid, match="the argument given cannot be stored"):
        face(odd.run("s", given=value))
    assert ledger.unfinished() == ["r"]


def test_an_id_never_gives_the_result_of_another_call(face):
    @face.step()
    def same(cx, x=None, **more):
        return x

    assert face(same.run("r", x=1, y={"a": 1, "b": 2})) == face(same.run("r", y={"b": 2, "a": 1}, x=1)) == 1
    for other in [{"x": 2}, {"x": "1"}, {"x": True}, {"x": 1.0}, {}, {"x": 1, "z": 1}]:
        with pytest.raises(recoup.OtherInputs):
            face(same.run("r", y={"a": 1, "b": 2}, **other))
    with pytest.raises(recoup.OtherInputs, match=r"r is a run of same\(x: json, y: json\), not of other"):
        face(same.using(name="other").run("r", x=1, y={"a": 1, "b": 2}))


def test_unfinished_runs_resume_with_their_recorded_arguments(face, ledger):
    @face.step(attempts=1)
    def later(cx, text, data):
        assert cx.responses
        return text, data

    other = later.using(name="other")
    gates = face.gate(later, "a", "1", {"n": [1]}), face.gate(other, "b", "", 0)
    assert (face(later.unfinished()), ledger.unfinished()) == (["a"], ["a", "b"])
    ledger.respond(gates[0].id, "retry")
    assert face(later.resume("a")) == ["1", {"n": [1]}]
    with pytest.raises(recoup.OtherInputs):
        face(later.resume("b"))
    ledger.cancel("b")
    with pytest.raises(recoup.Ended) as ended:
        face(other.resume("b"))
    assert (ended.value.status, ledger.unfinished()) == ("cancelled", [])


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit, asyncio.CancelledError])
def test_an_exit_passes_through_and_the_attempt_is_lost(face, ledger, kind):
    @face.step()
    def leave(cx):
        if cx.attempt == 1:
            raise kind
        return cx.failures[0].signature

    with pytest.raises(kind):
        face(leave.run("r"))
    assert ledger.status("r").steps[0].status == "retrying"
    assert face(leave.run("r")) is None


def test_mistakes_are_refused_before_anything_is_charged(ledger):
    async def awaits(_):
        pass

    plain = ledger.step(lambda cx, n: n).using(name="plain")
    for error, words, mistake in [
        (TypeError, "atempts is not an option", lambda: plain.using(atempts=1)),
        (TypeError, "timeout is not an option", lambda: ledger.workflow(timeout="1s")(awaits)),
        (recoup.Invalid, "ambiguous", lambda: plain.using(backoff=5)),
        (TypeError, "missing a required argument", lambda: plain.run("r")),
        (TypeError, "cannot await", lambda: plain.using(verify=awaits).run("r", 1)),
        (TypeError, r"plain.run\(id", lambda: plain("r", 1)),
        (recoup.Invalid, "cots", lambda: plain.using(budget={"cots": 1}).run("r", 1)),
        (recoup.Invalid, "a/b", lambda: plain.run("a/b", 1)),
    ]:
        with pytest.raises(error, match=words):
            mistake()
    assert ledger.unfinished() == []


def test_a_failure_of_the_hosts_own_class_keeps_its_kind(face):
    class Refusal(recoup.Deterministic):
        def __init__(self, code):
            self.code = code

    @face.step()
    def ask(cx):
        raise Refusal(403)

    gate = face.gate(ask, "r")
    assert (gate.diagnosis, gate.message) == ("deterministic", "403")


def test_a_secret_inside_an_argument_is_masked(face):
    @face.step(attempts=1)
    def connect(cx, config):
        raise OSError(f"cannot connect with {config}")

    gate = face.gate(connect, "r", {"host": "primary", "auth": {"password": "hush-nested"}})
    shown = repr(gate) + command("export", "r") + command("logs", "r")
    assert "'host': 'primary'" in shown
    assert "hush" not in shown


@pytest.mark.parametrize("by_verifier", [False, True])
def test_a_secret_is_masked_as_a_default_a_keyword_or_an_ignored_argument(face, by_verifier):
    said = "refused hush-default, hush-keyword and hush-ignored"

    @face.step(attempts=1, iterations=1, ignore="token", verify=lambda value: said)
    def connect(cx, token, api_key="hush-default", **secrets):
        if not by_verifier:
            raise OSError(said)

    @face.workflow()
    def outer(run):
        yield connect(run, "hush-ignored", api_key="hush-default", github="hush-keyword")

    shown = repr(face.gate(outer, "r")) + command("export", "r")
    assert "refused" in shown
    assert "hush" not in shown


def test_a_context_can_be_mocked_by_its_class():
    assert {"key", "inputs", "cost_left"} <= set(dir(Mock(spec=recoup.Context)))


def test_a_verifiers_ordinary_exception_is_only_a_critique(ledger):
    @ledger.step(attempts=1, iterations=1, verify=lambda value: 1 / 0)
    def draft(cx):
        return "text"

    with pytest.raises(recoup.Waiting) as waiting:
        draft.run("r")
    assert "ZeroDivisionError" in waiting.value.gate.message
    assert waiting.value.__cause__ is None
