"""Logs, events and spans, and the test kit."""

import logging
import os

import pytest

import recoup


@recoup.step(many=True)
def quote(cx, item):
    return 5


@recoup.workflow(tiers=[recoup.Tier("1h")], budget=recoup.Budget(timeout="7d"))
def order(run):
    price = quote(run, "pear")
    run.sleep("3d")
    paid = run.receive("payment")
    run.approval("ship", "Ship it?")
    return paid - price


def test_a_rig_scripts_a_run_and_touches_no_disk(recoup_rig):
    recoup_rig.fail("quote", OSError("no route")).crash("quote").send("payment", 8).answer("ship", "approve")
    assert order.using(budget=recoup.Budget(backoff="0s")).run("demo") == 3
    assert recoup_rig.history("demo") == HISTORY
    assert os.listdir() == []


HISTORY = """\
0s  demo  started
0s  quote--1  attempt 1/3
0s  quote--1  failed: transient — OSError: no route
0s  quote--1  attempt 2/3
0s  quote--1  lost: transient — its driver died or was interrupted
0s  quote--1  attempt 3/3
0s  quote--1  completed
0s  sleep  sleeps for 3d
3d  sleep  completed
3d  receive-payment  waits for a message on payment
3d  demo  message 1 came on payment
3d  receive-payment  takes message 1
3d  receive-payment  completed
3d  ship  gate demo:1, parked — it needs approval; offers approve, decline, reject
3d  demo:1  approve, by ops
3d  ship  approved
3d  demo  completed
"""


def test_time_passes_when_a_test_says_so(recoup_rig):
    with pytest.raises(recoup.Waiting):
        order.run("demo")
    recoup_rig.advance("3d")
    assert recoup_rig.ledger.status("demo").status == "running"
    recoup_rig.advance("1d")
    assert recoup_rig.ledger.status("demo").status == "timed-out"
    with pytest.raises(recoup.NoSuchRun):
        recoup_rig.history("other")


def test_each_failure_gate_and_ending_is_logged_and_on_event_gets_the_rest(ledger, face, caplog, monkeypatch):
    monkeypatch.setenv("BANK_TOKEN", "hunter2hunter2")
    events = []

    @face.step(attempts=1, on_event=events.append)
    def pay(cx):
        if cx.attempt == 1:
            raise OSError("refused hunter2hunter2")

    with caplog.at_level(logging.INFO, "recoup"):
        ledger.respond(face.gate(pay, "demo").id, "retry")
        face(pay.run("demo"))
    logged = [(record.levelname, record.recoup.kind) for record in caplog.records]
    assert logged == [("WARNING", "attempt-failed"), ("WARNING", "gate-opened"), ("INFO", "ended")]
    assert caplog.messages[0].startswith("demo pay: failed: transient — OSError: refused")
    assert "hunter2" not in caplog.text + repr(events)
    assert [event.kind for event in events].count("attempt-started") == 2


def test_a_runs_spans_are_in_one_trace_across_processes(ledger, host):
    source = """
        from contextlib import suppress
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export

        def line(span):
            is_under_its_run = span.parent.span_id in runs
            return f"{span.context.trace_id} {span.name} {span.status.status_code.name} {is_under_its_run}\\n"

        runs = []
        trace.set_tracer_provider(provider := TracerProvider())
        provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter(formatter=line)))

        @ledger.step(attempts=1)
        async def pay(cx):
            assert cx.attempt > 1

        @ledger.workflow
        async def bill(run):
            runs.append(trace.get_current_span().get_span_context().span_id)
            await pay(run)

        with suppress(recoup.Waiting):
            asyncio.run(bill.run("demo"))"""
    lines = host(source).communicate()[0].splitlines()
    ledger.respond("demo:1", "retry")
    lines += host(source).communicate()[0].splitlines()
    traces, spans = zip(*(line.split(" ", 1) for line in lines), strict=True)
    assert spans == ("pay ERROR True", "recoup run UNSET False", "pay UNSET True", "recoup run UNSET False")
    assert len(set(traces)) == 1
