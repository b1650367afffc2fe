import asyncio
import inspect
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

import recoup

COMMAND = str(Path(sys.executable).with_name("recoup"))
PATIENCE = 60


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    """Each test has a folder of its own, and nothing reports to a tracing service."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("RECOUP_", "LANGSMITH_", "LANGCHAIN_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")


@pytest.fixture
def ledger():
    return recoup.open()


class Face:
    """Lets one test drive plain functions, and the same ones made async."""

    def __init__(self, ledger, is_async):
        self.ledger, self.is_async = ledger, is_async

    def step(self, **options):
        def decorate(function):
            async def awaiting(*args, **kwargs):
                await asyncio.sleep(0)
                return function(*args, **kwargs)

            awaiting.__signature__, awaiting.__name__ = inspect.signature(function), function.__name__
            return self.ledger.step(**{"backoff": "0s", **options})(awaiting if self.is_async else function)

        return decorate

    def __call__(self, result):
        return asyncio.run(result) if self.is_async else result

    def gate(self, step, *args, **kwargs):
        with pytest.raises(recoup.Waiting) as waiting:
            self(step.run(*args, **kwargs))
        return waiting.value.gate


@pytest.fixture(params=["plain", "async"])
def face(request, ledger):
    return Face(ledger, request.param == "async")


@pytest.fixture
def spawn():
    """Starts a program, and kills it at the end of the test if it still lives."""
    started = []

    def start(*words):
        started.append(subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def host(spawn):
    """Starts a Python program that has a ledger. It hears Ctrl-C even if this one ignores it."""
    head = """if True:
        import asyncio, os, signal, sys, time, recoup
        signal.signal(signal.SIGINT, signal.default_int_handler)
        ledger = recoup.open()\n"""
    return lambda source: spawn(sys.executable, "-W", "error", "-c", head + textwrap.dedent(source))


def command(*words, status=0):
    done = subprocess.run([COMMAND, *words], capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == status, done.stderr
    return done.stdout


def until(found):
    deadline = time.monotonic() + PATIENCE
    while not (value := found()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def attempts(ledger, run):
    return {step.path: step.attempts for step in ledger.status(run).steps}
