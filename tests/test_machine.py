"""Limits under containers, SLURM and systemd, from made-up control groups."""

import pytest

from rmab_fast import machine

JOB, TWO_GB = "system.slice/job_1", str(2 << 30)
V2 = {"memory.max": TWO_GB, "cpu.max": "150000 100000"}
V1 = {
    "memory/{}/memory.limit_in_bytes": TWO_GB,
    "cpu/{}/cpu.cfs_quota_us": "150000",
    "cpu/{}/cpu.cfs_period_us": "100000",
}


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/", V2),
        (
            f"0::/{JOB}/step_0",
            {f"{JOB}/{name}": text for name, text in V2.items()}
            | {f"{JOB}/step_0/memory.max": "max", "system.slice/cpu.max": "800000 100000"},
        ),
        ("4:memory:/docker/a\n3:cpu,cpuacct:/docker/a", {n.format("."): v for n, v in V1.items()}),
        (
            f"4:memory:/{JOB}\n3:cpu,cpuacct:/{JOB}\n1:name=systemd:/x",
            {n.format(JOB): v for n, v in V1.items()}
            | {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"},
        ),
    ],
    ids=["container", "nested", "version 1 container", "version 1 nested"],
)
def test_the_tightest_limit_above_the_process_is_found(own, files, tmp_path, monkeypatch):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "_MOUNT", tmp_path)
    monkeypatch.setattr(machine, "_OWN_GROUPS", tmp_path / "own")
    assert machine.memory_limit.__wrapped__() == 2 << 30
    assert machine.cpu_quota.__wrapped__() == 1.5
