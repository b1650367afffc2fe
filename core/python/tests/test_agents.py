"""The adapters, with each framework's real package and the real SDKs, against a provider on loopback."""

import asyncio
import runpy
import sys
from pathlib import Path

import pytest
from conftest import command, until

import recoup
from recoup.testing import Rig

# The frameworks leave clients and loops to the garbage collector, so these tests have a process of their own.
pytestmark = [
    pytest.mark.frameworks,
    pytest.mark.filterwarnings(
        "ignore::ResourceWarning",
        "ignore::pytest.PytestUnraisableExceptionWarning",
        "ignore::DeprecationWarning",
    ),
]

PROGRAMS = Path(__file__).with_name("programs")
# Each with what one of the provider's answers costs.
AGENTS = [
    ("pydantic_ai", "openai-chat:gpt-4o", 0.0035),
    ("pydantic_ai", "anthropic:claude-sonnet-4-6", 0.0045),
    ("openai_agents", "gpt-4o", 0.0035),
    ("langchain", "openai:gpt-4o", 0.0035),
    ("langchain", "anthropic:claude-sonnet-4-6", 0.0045),
]
ONE_OF_EACH = [AGENTS[0][:2], AGENTS[2][:2], AGENTS[3][:2]]


@pytest.fixture(autouse=True)
def ledger(provider, monkeypatch):
    monkeypatch.setenv("CAP", "1")
    recoup.ledger.use(None)
    return recoup.ledger


def answer(framework):
    return runpy.run_path(str(PROGRAMS / f"with_{framework}.py"))["answer"]


def gate(framework):
    with pytest.raises(recoup.Waiting) as waiting:
        answer(framework)
    return waiting.value.gate


def effects():
    return Path("effects").read_text().splitlines()


def model_calls(ledger):
    return sum(
        step.attempts + step.waits for step in ledger.status("ticket").steps if step.path.startswith("model")
    )


@pytest.mark.parametrize(("framework", "model", "cost"), AGENTS)
def test_an_agent_is_killed_limited_corrected_and_capped_and_refunds_once(
    framework, model, cost, provider, ledger, spawn, monkeypatch
):
    program = PROGRAMS / f"with_{framework}.py"
    assert sum("recoup" in line for line in program.read_text().splitlines()[1:]) == 3
    monkeypatch.setenv("MODEL", model)
    monkeypatch.setenv("CAP", str(3.5 * cost))
    busy = {"error": {"type": "busy", "message": "later"}}
    provider.mishaps = {
        2: lambda: first.kill(),
        3: (429, {"retry-after-ms": "300"}, busy),
        4: (503, {}, busy),
    }
    first = spawn(sys.executable, str(program))
    assert first.wait(60) == -9, first.stderr.read()

    approval = gate(framework)
    assert approval.artifacts == {"tool": "refund", "arguments": {"order": "A7", "amount": 40}}
    assert approval.offers == ["approve", "provide", "decline", "reject"]
    command("respond", "ticket", "provide", "amount=20")
    cap = gate(framework)
    assert cap.diagnosis == "over-budget"
    assert ledger.status("ticket").cost == pytest.approx(3 * cost)
    ledger.respond(cap.id, "grant", 1)

    said = answer(framework)
    assert "refunded 20" in said
    assert "A person changed this call" in said
    assert answer(framework) == said
    assert effects() == ["lookup", "refund 20"]
    assert len(provider.requests) == model_calls(ledger) == 6
    assert "wait 1/12 for 300ms" in command("history", "ticket")
    command("replay", "ticket")


@pytest.mark.parametrize(("framework", "model"), ONE_OF_EACH)
@pytest.mark.parametrize(
    ("response", "told", "refunds"), [("approve", "refunded 40", 1), ("decline", "too much", 0)]
)
def test_a_call_is_approved_or_declined_with_a_reason(
    framework, model, response, told, refunds, ledger, monkeypatch
):
    monkeypatch.setenv("MODEL", model)
    ledger.respond(gate(framework).id, response, note="too much")
    assert [told in answer(framework), told in answer(framework)] == [True, True]
    assert effects() == ["lookup"] + ["refund 40"] * refunds


@pytest.mark.parametrize(("framework", "model"), ONE_OF_EACH)
def test_an_irreversible_tool_that_fails_is_in_doubt_and_the_model_is_not_told(
    framework, model, provider, ledger, monkeypatch
):
    monkeypatch.setenv("MODEL", model)
    ledger.respond(gate(framework).id, "approve")
    Path("effects").unlink()
    Path("effects").mkdir()
    assert (gate(framework).diagnosis, len(provider.requests)) == ("in-doubt", 2)


def in_doubt(framework, ledger):
    ledger.respond(gate(framework).id, "approve")
    Path("effects").unlink()
    Path("effects").mkdir()
    doubt = gate(framework)
    Path("effects").rmdir()
    return doubt


@pytest.mark.parametrize(("framework", "model"), ONE_OF_EACH)
@pytest.mark.parametrize("value", [[], ["receipt 7"]])
def test_the_model_is_told_of_a_call_that_a_person_confirmed(framework, model, value, ledger, monkeypatch):
    monkeypatch.setenv("MODEL", model)
    command("respond", in_doubt(framework, ledger).id, "confirm", *value)
    said = answer(framework)
    assert all(words in said for words in ["A person confirmed that this call took effect", *value])
    assert (answer(framework), Path("effects").exists()) == (said, False)


@pytest.mark.parametrize(("framework", "model"), ONE_OF_EACH)
def test_an_argument_that_is_corrected_in_doubt_reaches_the_tool(framework, model, ledger, monkeypatch):
    monkeypatch.setenv("MODEL", model)
    command("respond", in_doubt(framework, ledger).id, "fixed", "not paid", "--provide", "amonut=10")
    misspelt = gate(framework)
    assert "refund has no argument amonut; it has order, amount" in misspelt.message
    command("respond", misspelt.id, "provide", "amount=10")
    said = answer(framework)
    assert ["refunded 10" in said, "A person changed this call" in said] == [True, True]
    assert (answer(framework), effects()) == (said, ["refund 10"])


@pytest.mark.parametrize(("framework", "model"), ONE_OF_EACH)
def test_a_bad_key_goes_to_a_person_and_a_model_without_a_price_is_refused(
    framework, model, provider, monkeypatch
):
    monkeypatch.setenv("MODEL", model.replace("gpt-4o", "home-made"))
    with pytest.raises(recoup.Invalid, match="no price is known for home-made"):
        answer(framework)
    monkeypatch.setenv("MODEL", model)
    provider.mishaps = {1: (401, {}, {"error": {"code": "invalid_api_key"}})}
    assert (gate(framework).diagnosis, len(provider.requests)) == ("deterministic", 1)


def lookup(order: str) -> str:
    """Finds an order."""
    return "40"


def refund(order: str, amount: int) -> str:
    """Pays money back."""
    return f"refunded {amount}"


async def stream_pydantic_ai(heard):
    from pydantic_ai import Agent, PartDeltaEvent, PartStartEvent

    from recoup.pydantic_ai import Recoup, StreamRestarted

    async def listen(_, events):
        async for event in events:
            if isinstance(event, StreamRestarted):
                heard.append(None)
            elif isinstance(event, PartStartEvent | PartDeltaEvent):
                heard.append(
                    getattr(event.part, "content", "")
                    if isinstance(event, PartStartEvent)
                    else event.delta.content_delta
                )

    agent = Agent("openai-chat:gpt-4o", tools=[lookup, refund], capabilities=[Recoup()])
    return (await agent.run("Refund A7.", event_stream_handler=listen)).output


async def stream_openai_agents(heard):
    from agents import Agent, Runner, function_tool

    from recoup.openai_agents import with_recoup

    agent = with_recoup(
        Agent("support", model="gpt-4o", tools=[function_tool(lookup), function_tool(refund)])
    )
    result = Runner.run_streamed(agent, "Refund A7.")
    async for event in result.stream_events():
        if event.type == "raw_response_event" and isinstance(event.data, recoup.Restarted):
            heard.append(None)
        elif event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
            heard.append(event.data.delta)
    return result.final_output


async def stream_langchain(heard):
    from langchain.agents import create_agent

    from recoup.langchain import Recoup

    agent = create_agent("openai:gpt-4o", [lookup, refund], middleware=[Recoup()])
    async for mode, chunk in agent.astream(
        {"messages": "Refund A7."}, stream_mode=["messages", "custom", "values"]
    ):
        if mode == "values":
            last = chunk["messages"][-1].text
        elif isinstance(chunk, recoup.Restarted):
            heard.append(None)
        elif chunk[0].type != "tool":
            heard.append(chunk[0].text)
    return last


@pytest.mark.parametrize("stream", [stream_pydantic_ai, stream_openai_agents, stream_langchain])
def test_a_stream_that_breaks_off_says_that_it_starts_again(stream, provider, ledger):
    provider.mishaps = {3: "break"}
    talk = recoup.protect("ticket", stream, budget=recoup.Budget(backoff="1ms"))
    heard = []
    said = asyncio.run(talk(heard=heard))
    restart = heard.index(None)
    assert "".join(heard[:restart]).startswith("Done:")
    assert "".join(heard[restart + 1 :]) == said == "Done: ['refunded 40']"
    again = []
    assert asyncio.run(talk(heard=again)) == "".join(again) == said
    assert len(provider.requests) == model_calls(ledger) == 4


@pytest.mark.parametrize("stream", [stream_pydantic_ai, stream_openai_agents, stream_langchain])
def test_a_streamed_agent_in_a_workflow_waits_at_a_gate(stream, provider, ledger):
    @recoup.workflow
    async def streamed(run):
        return await stream([])

    provider.mishaps = {2: (401, {}, {})}
    with pytest.raises(recoup.Waiting) as waiting:
        asyncio.run(streamed.run("ticket"))
    ledger.respond(waiting.value.gate.id, "fixed", "a new key")
    assert asyncio.run(streamed.run("ticket")) == "Done: ['refunded 40']"
    assert len(provider.requests) == 4


def test_mistakes_are_refused_before_the_model_is_asked(provider):
    from pydantic_ai import Agent

    from recoup.pydantic_ai import Recoup

    def agent(**options):
        return Agent("openai-chat:gpt-4o", tools=[lookup, refund], capabilities=[Recoup(**options)])

    with pytest.raises(recoup.Invalid, match="run it with recoup"):
        agent().run_sync("Hello")
    with pytest.raises(recoup.Invalid, match="names refnud, and the agent's tools are: lookup, refund"):
        recoup.protect("a", agent(irreversible="refnud").run_sync)("Hello")
    with pytest.raises(recoup.Invalid, match="asked no model through recoup"):
        recoup.protect("b", agent().run_stream)("Hello")
    assert provider.requests == []
    recoup.protect("c", agent().run_sync)("Hello")
    for other in [lambda call: call("Goodbye"), lambda call: call(user_prompt="Goodbye")]:
        with pytest.raises(recoup.OtherInputs):
            other(recoup.protect("c", agent().run_sync))


def test_the_readmes_agent_waits_for_its_approval_and_then_refunds(provider, ledger, capsys):
    readme = Path(__file__).parents[3].joinpath("README.md").read_text()
    program = readme.split("```python\n")[1].split("```")[0]
    assert len(program.splitlines()) <= 15
    with pytest.raises(recoup.Waiting):
        exec(program, {})
    command("respond", "ticket-7", "provide", "amount=20")
    exec(program, {})
    assert capsys.readouterr().out.count("Refunding 20") == 1


def test_the_guides_service_refunds_once_it_is_approved(ledger):
    from fastapi.testclient import TestClient

    guide = Path(__file__).parents[3].joinpath("docs/guides/service.md").read_text()
    program = {}
    for block in guide.split("```python\n")[1:]:
        exec(block.split("```")[0], program)
    with TestClient(program["app"]) as client:
        asked = [client.put("/tickets/7", params={"question": it}).status_code for it in ("A7", "A7", "B2")]
        assert asked == [202, 202, 409]
        until(lambda: client.get("/tickets/7").json() == "parked")
        command("respond", "ticket-7", "approve")
        until(lambda: client.get("/tickets/7").json() == "completed")
    with Rig() as rig:
        program["test_a_refund_outlasts_an_outage"](rig)


def test_what_would_repeat_work_or_skip_an_approval_is_refused():
    from agents import Agent, Runner, SQLiteSession, function_tool
    from langchain.agents import create_agent
    from langchain.agents.middleware import ModelRetryMiddleware, ToolRetryMiddleware
    from langgraph.checkpoint.memory import InMemorySaver

    from recoup.langchain import Recoup
    from recoup.openai_agents import with_recoup

    def chain(*middleware, **options):
        agent = create_agent("openai:gpt-4o", [lookup, refund], middleware=middleware, **options)
        return lambda id: recoup.protect(id, agent.invoke)(
            {"messages": "Hi"}, {"configurable": {"thread_id": "1"}}
        )

    agent = with_recoup(Agent("support", model="gpt-4o"))
    asks = Agent("refunds", tools=[function_tool(refund, needs_approval=True)]).as_tool("refunds", "Refunds.")
    mistakes = {
        "a checkpointer would hear": chain(Recoup(), checkpointer=InMemorySaver()),
        "names refunds": chain(Recoup({"refunds": True})),
        "put Recoup last": chain(Recoup(), ToolRetryMiddleware()),
        "Recoup last among": chain(Recoup(), ModelRetryMiddleware()),
        "a session would hear": lambda id: recoup.protect(id, Runner.run_sync)(
            agent, "Hi", session=SQLiteSession(id)
        ),
        "after with_recoup": lambda id: recoup.protect(id, Runner.run_sync)(
            agent.clone(tools=[function_tool(refund)]), "Hi"
        ),
        "hand off to that agent": lambda id: with_recoup(Agent("support", tools=[asks])),
    }
    for number, (message, mistake) in enumerate(mistakes.items()):
        with pytest.raises(recoup.Invalid, match=message):
            mistake(f"run-{number}")


def test_an_irreversible_tool_of_an_agent_inside_a_tool_leaves_that_tool_in_doubt(provider):
    from agents import Agent, Runner, function_tool

    from recoup.openai_agents import with_recoup

    paid = []

    @function_tool(name_override="refund")
    def pay(order: str, amount: int) -> str:
        paid.append(amount)
        raise ConnectionError

    inner = with_recoup(
        Agent("inner", model="gpt-4o", tools=[function_tool(lookup), pay]), irreversible="refund"
    )

    @function_tool(name_override="lookup")
    async def delegate(order: str) -> str:
        return (await Runner.run(inner, order)).final_output

    with pytest.raises(recoup.Waiting, match="in-doubt"):
        recoup.protect("ticket", Runner.run_sync)(
            with_recoup(Agent("outer", model="gpt-4o", tools=[delegate])), "Hi"
        )
    assert (paid, len(provider.requests)) == ([40], 3)


def test_a_session_in_a_workflow_never_has_the_model_asked_anew(provider, ledger):
    from agents import Agent, Runner, SQLiteSession, function_tool

    from recoup.openai_agents import with_recoup

    tools = [function_tool(lookup), function_tool(refund, needs_approval=True)]
    agent = with_recoup(Agent("support", model="gpt-4o", tools=tools))

    @recoup.workflow
    async def remembering(run):
        await Runner.run(agent, "Refund A7.", session=SQLiteSession("one", "sessions.db"))

    with pytest.raises(recoup.Waiting):
        asyncio.run(remembering.run("ticket"))
    ledger.respond("ticket:1", "approve")
    with pytest.raises(recoup.Waiting, match="diverged"):
        asyncio.run(remembering.run("ticket"))
    assert len(provider.requests) == 2


def test_a_call_that_a_person_skipped_does_not_pass_for_confirmed(ledger):
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel

    from recoup.pydantic_ai import Recoup

    def lookup(order: str) -> str:
        raise recoup.DataGap("no such order", missing=["order"])

    ask = recoup.protect("ticket", Agent(TestModel(), tools=[lookup], capabilities=[Recoup()]).run_sync)
    with pytest.raises(recoup.Waiting) as waiting:
        ask("Find it.")
    ledger.respond(waiting.value.gate.id, "accept-gap")
    assert ["a person skipped it" in ask("Find it.").output for _ in range(2)] == [True, True]
