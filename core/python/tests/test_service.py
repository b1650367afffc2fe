"""The FastAPI example, under two workers, killed in each of its states."""

import json
import os
import signal
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from conftest import command, until

EXAMPLES = Path(__file__).parents[1] / "examples"
# No proxy may stand between a test and its own server.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Service:
    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as reserved:
            self.port = reserved.getsockname()[1]

    def start(self):
        words = ["service:app", "--app-dir", EXAMPLES, "--workers", "2", "--port", str(self.port)]
        self.process = subprocess.Popen(
            [sys.executable, "-m", "uvicorn", *words, "--log-level", "warning"],
            env=os.environ | {"FOLLOW_UP_AFTER": "3s"},
            start_new_session=True,
        )
        until(self.listens)

    def listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        until(lambda: not self.listens())

    def restart(self):
        self.kill()
        self.start()

    def call(self, method, path="", body=None):
        headers = {"content-type": "application/json", "delivery": "evt-1"}
        url = f"http://127.0.0.1:{self.port}/conversations/c1{path}"
        data = body and json.dumps(body).encode()
        with OPENER.open(urllib.request.Request(url, data, headers, method=method)) as response:
            return json.load(response)

    def until_step(self, name, *statuses):
        return until(lambda: (run := self.call("GET"))["steps"].get(name) in statuses and run)


@pytest.fixture
def service(each_store):
    service = Service()
    service.start()
    yield service
    service.kill()


def test_a_conversation_survives_a_kill_in_every_state(service):
    service.call("PUT")
    service.until_step("receive-payment", "waiting")
    service.restart()

    service.call("PUT")
    service.call("POST", "/payment", {"amount": 40})
    service.call("POST", "/payment", {"amount": 40})
    # A slow machine may show a later state than the one that is looked for.
    service.until_step("sleep", "sleeping", "completed")
    service.restart()

    service.until_step("personal_reply", "retrying", "completed")
    service.restart()
    service.until_step("plain_reply", "running", "completed")
    service.restart()

    [wait] = service.until_step("review", "waiting")["waits_for"]
    service.kill()
    command("respond", wait["gate"], "approve")
    service.start()
    until(lambda: service.call("GET")["status"] == "completed")

    *asked, sent = Path("effects.log").read_text().splitlines()
    assert sent == "c1 sent: Thank you for your payment of 40."
    assert set(asked) == {"c1 asked the model"}
    assert len(asked) <= 3
    history = command("history", "c1")
    assert [history.count(words) for words in ("came on payment", "sleeps for 3s", "gate c1:")] == [1, 1, 1]
    command("replay", "c1")
