"""Sweeps on a real scheduler and worker processes, all on loopback."""

import importlib
import os
import signal
import socket

import dask
import pytest
from distributed import Client, LocalCluster

import rmab_fast as rf
from rmab_fast.study import schedule
from tests.conftest import ROOT
from tests.studies import assert_same_run, small


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=2, scheduler_kwargs=scheduler, **loopback
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_a_huge_cell_is_split_and_survives_a_killed_worker(client, tmp_path, monkeypatch):
    study = small(randomizer="water_filling", baseline=None, replications=20_000, horizon=20)
    local = rf.sweep(study, tmp_path / "local")
    monkeypatch.setattr(schedule, "_NUMBERS", 40_000)
    workers, killed = client.run(os.getpid), []

    def progress(share):
        if 0.3 < share < 1 and not killed:
            busy = [address for address, keys in client.has_what().items() if keys]
            busy += [address for address, keys in client.processing().items() if keys]
            killed.append(busy[0])
            os.kill(workers[busy[0]], signal.SIGKILL)

    assert_same_run(rf.sweep(study, tmp_path / "dask", client=client, progress=progress), local)
    assert killed[0] not in client.nthreads()
    assert len(list((tmp_path / "dask" / "traces").iterdir())) > 20


def test_workers_need_neither_the_folder_nor_the_policy_file(client, rmab, tmp_path):
    study = ROOT / "examples" / "own_policy.toml"
    done = rmab("sweep", study, "--out", "dask", "--scheduler", client.scheduler.address)
    assert done.returncode == 0, done.stderr
    assert_same_run(rf.load(tmp_path / "dask"), rf.sweep(study, tmp_path / "local"))


def test_a_workers_error_comes_back_as_itself(client, tmp_path):
    study = small(arms=rf.RewardTable([[1, 2], [0, 1]]))
    with pytest.raises(rf.InputError, match="give more rewards"):
        rf.sweep(study, tmp_path, client=client)


def test_a_worker_of_another_version_is_refused(client, tmp_path):
    def shift(by):
        from rmab_fast.inference import metrics
        from rmab_fast.study import work  # noqa: F401

        metrics.METRICS_VERSION += by

    client.run(shift, 100)
    try:
        with pytest.raises(rf.InputError, match="a worker has another version"):
            rf.sweep(small(), tmp_path, client=client)
    finally:
        client.run(shift, -100)
    assert not list(tmp_path.glob("*/*.parquet"))


def test_a_worker_that_lacks_a_module_fails_the_sweep(client, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("class Shift:\n    by = 1.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    only_here = importlib.import_module("only_here")

    shift = only_here.Shift()  # functions and modules travel by value, but objects' classes do not
    shifted = rf.method(lambda data: data.means + shift.by)

    with pytest.raises(rf.InputError, match="No module named 'only_here'"):
        rf.sweep(small(methods=[shifted]), tmp_path / "run", client=client)


def test_a_scheduler_that_is_not_there(tmp_path):
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(rf.InputError, match="cannot reach the scheduler"):
            rf.sweep(small(), tmp_path / "run", client=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    assert not (tmp_path / "run").exists()
