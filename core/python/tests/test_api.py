"""The server's API, against its own description."""

import subprocess
import sys
from pathlib import Path

import pytest
from conftest import COMMAND

ROOT = Path(__file__).parents[3]


@pytest.mark.frameworks
def test_schemathesis_finds_no_fault(spawn, monkeypatch, tmp_path):
    monkeypatch.setenv("RECOUP_LEDGER", str(tmp_path / "ledger"))
    monkeypatch.setenv("PATH", str(Path(COMMAND).parent), prepend=":")
    server = spawn("sh", ROOT / "fixtures/demo/start.sh", "--listen", "127.0.0.1:0")
    origin, token = server.stdout.readline().strip().split("/sign-in/")
    words = [
        "run",
        f"{origin}/api/openapi.json",
        "-H",
        f"Authorization: Bearer {token}",
        "--seed",
        "1",
        "-n",
        "30",
    ]
    # The rules may refuse a request that has the right shape.
    words += ["--checks", "all", "--exclude-checks", "positive_data_acceptance"]
    done = subprocess.run(
        [Path(sys.executable).with_name("schemathesis"), *words], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
