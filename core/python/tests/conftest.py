import asyncio
import inspect
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import pytest
from provider import Provider

import recoup

COMMAND = str(Path(sys.executable).with_name("recoup"))
PATIENCE = 60
# Read now, since each test begins by clearing such variables.
NO_SKIPS = "RECOUP_NO_SKIPS" in os.environ


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test has a folder of its own, and nothing reports to a tracing service."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("RECOUP_", "LANGSMITH_", "LANGCHAIN_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")


@pytest.fixture(scope="session")
def server():
    """The URL of a new PostgreSQL server, less a database."""
    initdb = shutil.which("initdb") or next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)
    if not initdb:
        assert not NO_SKIPS, "PostgreSQL is not installed"
        pytest.skip("PostgreSQL is not installed")
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        port = reserved.getsockname()[1]
    # PostgreSQL does not run as root.
    user = os.getuid() or 65534
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, user, -1)

        def run(program, *words):
            words = [Path(initdb).with_name(program), "-D", "data", *words]
            subprocess.run(words, cwd=folder, user=user, check=True)

        run("initdb", "-U", "recoup", "-A", "trust", "-E", "UTF8", "--no-sync")
        run("pg_ctl", "start", "-l", "log", "-o", f"-p {port} -h 127.0.0.1 -k '' -N 500")
        yield f"postgres://recoup@127.0.0.1:{port}"
        run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture(params=["folder", "postgres"])
def each_store(request, own_folder, monkeypatch, tmp_path):
    """Points this process, and those that it starts, at an empty ledger of each kind."""
    place = str(tmp_path / ".recoup")
    if request.param == "postgres":
        url = request.getfixturevalue("server") + "/postgres"
        schema = f"s{os.urandom(8).hex()}"
        subprocess.run(["psql", "-Xq", "-c", f"create schema {schema}", url], check=True)
        place = f"{url}?options=-csearch_path%3D{schema}"
    monkeypatch.setenv("RECOUP_LEDGER", place)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def provider(own_folder, monkeypatch):
    """The only provider that the SDKs of this process, and of those that it starts, can reach."""
    server = Provider()
    for name, url in [("OPENAI", f"{server.url}/v1"), ("ANTHROPIC", server.url)]:
        monkeypatch.setenv(f"{name}_BASE_URL", url)
        monkeypatch.setenv(f"{name}_API_KEY", "not-a-real-key")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    yield server
    server.close()


@pytest.fixture
def ledger():
    return recoup.open()


class Face:
    """Lets one test drive plain functions, and the same ones made async."""

    def __init__(self, ledger, is_async):
        self.ledger = ledger
        self.is_async = is_async

    def step(self, **options):
        def decorate(function):
            async def awaiting(*args, **kwargs):
                await asyncio.sleep(0)
                return function(*args, **kwargs)

            awaiting.__signature__ = inspect.signature(function)
            awaiting.__name__ = function.__name__
            return self.ledger.step(**{"backoff": "0s", **options})(awaiting if self.is_async else function)

        return decorate

    def workflow(self, **options):
        """For a generator that yields each call that an async workflow would await."""

        def decorate(function):
            def plain(*args, **kwargs):
                calls = function(*args, **kwargs)
                value = None
                try:
                    while True:
                        value = calls.send(value)
                except StopIteration as stop:
                    return stop.value

            async def awaiting(*args, **kwargs):
                calls = function(*args, **kwargs)
                value = None
                try:
                    while True:
                        value = await calls.send(value)
                except StopIteration as stop:
                    return stop.value

            body = awaiting if self.is_async else plain
            body.__signature__ = inspect.signature(function)
            body.__name__ = function.__name__
            return self.ledger.workflow(**{"backoff": "0s", **options})(body)

        return decorate

    def dispatch(self, *args, **kwargs):
        return self((self.ledger.aio if self.is_async else self.ledger).dispatch(*args, **kwargs))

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


def longer_and_longer(first):
    """Time limits in milliseconds, for a test in which something must happen before such a limit fires.

    No fixed limit is both quick on an idle machine and long enough on a busy one. So the test leaves its loop
    once a limit has been long enough, and makes its assertions after it.
    """
    limit = first
    while limit < PATIENCE * 1000:
        yield limit
        limit *= 4
    pytest.fail("even the longest time limit came too soon")


def attempts(ledger, run):
    return {step.path: step.attempts for step in ledger.status(run).steps}
