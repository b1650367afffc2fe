"""What the errors of the real SDKs and HTTP clients are taken to mean."""

import socket
import time

import pytest

import recoup


def with_openai(url, timeout):
    import openai

    with openai.OpenAI(base_url=url, max_retries=0, timeout=timeout) as client:
        client.chat.completions.create(model="m", messages=[])


def with_anthropic(url, timeout):
    import anthropic

    with anthropic.Anthropic(base_url=url, max_retries=0, timeout=timeout) as client:
        client.messages.create(model="m", messages=[], max_tokens=1)


def with_httpx(url, timeout):
    import httpx

    httpx.post(url, json={}, timeout=timeout).raise_for_status()


def with_requests(url, timeout):
    import requests

    requests.post(url, json={}, timeout=timeout).raise_for_status()


CLIENTS = [with_openai, with_anthropic, with_httpx, with_requests]


def first_failure(rig, call, **options):
    @recoup.step(attempts=1, waits=1, **options)
    def ask(cx):
        if not calls:
            calls.append(cx)
            call()

    calls = []
    try:
        ask.run("demo")
    except recoup.Waiting as waiting:
        return waiting.gate.diagnosis
    return rig.history("demo").split("unavailable, wait 1/1 for ")[1].split(":")[0]


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    ("status", "headers", "meaning"),
    [
        (429, {"retry-after": "120"}, "2m"),
        (529, {"retry-after-ms": "7000", "retry-after": "8"}, "7s"),
        (500, {}, "0s"),
        (403, {"retry-after": "60"}, "1m"),
        (401, {}, "deterministic"),
        (400, {}, "deterministic"),
        (408, {}, "transient"),
    ],
)
def test_a_status_and_its_headers_decide(recoup_rig, provider, client, status, headers, meaning):
    provider.mishaps = {1: (status, headers, {"error": {"message": "rate limit, bad key, overloaded"}})}
    assert first_failure(recoup_rig, lambda: client(provider.url, 30), backoff="0s") == meaning


@pytest.mark.parametrize("client", CLIENTS)
def test_no_connection_is_an_outage(recoup_rig, provider, client):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        assert first_failure(recoup_rig, lambda: client(url, 30), backoff="0s") == "0s"


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("mishap", [lambda: time.sleep(0.5), lambda: None])
def test_an_answer_that_is_late_or_never_comes_is_transient(recoup_rig, provider, client, mishap):
    provider.mishaps = {1: mishap}
    assert first_failure(recoup_rig, lambda: client(provider.url, 0.2)) == "transient"


def test_spent_credit_is_told_from_a_rate_limit_by_its_code(recoup_rig, provider):
    provider.mishaps = {1: (429, {}, {"error": {"code": "insufficient_quota"}})}
    assert first_failure(recoup_rig, lambda: with_openai(provider.url, 30)) == "deterministic"


def test_no_status_says_that_nothing_landed(recoup_rig, provider):
    provider.mishaps = {1: (429, {}, {})}
    assert first_failure(recoup_rig, lambda: with_httpx(provider.url, 30), irreversible=True) == "in-doubt"


@pytest.mark.parametrize(
    ("diagnose", "meaning"),
    [
        (lambda error: recoup.Unavailable(retry_after=5), "5s"),
        (lambda error: None, "deterministic"),
        (lambda error: error.nothing, "deterministic"),
    ],
)
def test_a_users_own_diagnosis_comes_first(recoup_rig, provider, diagnose, meaning):
    provider.mishaps = {1: (401, {}, {})}
    assert first_failure(recoup_rig, lambda: with_httpx(provider.url, 30), diagnose=diagnose) == meaning
