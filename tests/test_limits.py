"""Past each stated limit the command refuses, under a memory cap and without a traceback."""

import pytest

CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
from rmab_fast.cli import main
main()
"""
CELL = "simulate --policy greedy --arms gaussian:1,0 --horizon"
STUDY = "arms = {kind = 'gaussian', means = [1, 0]}\npolicy = 'greedy'\n"
AXIS = list(range(2, 1000))


@pytest.mark.parametrize(
    ("command", "text", "message"),
    [
        (f"simulate --policy greedy --horizon 1e5 --arms gaussian:{'0,' * 10_000}0", "", "10000"),
        (f"{CELL} 1e10", "", "1000000000"),
        (f"{CELL} 10 --replications 5e9", "", "2^32"),
        (f"{CELL} 1e9 --delay 1e8", "", "fits in memory"),
        (f"{CELL} 1e9 --traces --out run", "", "trace"),
        (
            "sweep file --out run",
            f"{STUDY}horizon = {AXIS}\ndelay = {AXIS}\nseed = {AXIS}",
            "100,000",
        ),
    ],
    ids=["arms", "horizon", "replications", "delay", "traces", "cells"],
)
def test_past_a_limit(python, tmp_path, command, text, message):
    (tmp_path / "file").write_text(text)
    done = python("-c", CAPPED, *command.split())
    assert done.returncode == 2, done.stderr
    assert message in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(("command", "name"), [("sweep", "study.toml"), ("analyze", "log.csv")])
def test_a_huge_file(python, tmp_path, command, name):
    with (tmp_path / name).open("w") as file:
        file.write("arm,reward\nA,1\n")
        file.truncate(1 << 36)  # sparse, so it takes no disk
    done = python("-c", CAPPED, command, name, *["--dry-run"] * (command == "sweep"))
    assert done.returncode == 2, done.stderr
    assert "can have" in done.stderr
