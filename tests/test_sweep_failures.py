"""Kills, full disks and wrong folders lose nothing."""

import json
import os
import random
import re
import resource
import shutil
import threading
import warnings
from contextlib import contextmanager, suppress
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rmab_fast as rf
from rmab_fast.study import IncompleteRunWarning, schedule
from rmab_fast.study.parquet import DamagedFileError, Piece, encoded, opened, pieces_of
from rmab_fast.study.store import Store
from tests.studies import assert_same, assert_same_run, part_digests, small

STUDY = small(precision={"metric": "pseudo_regret", "mcse": 0.2}, replications=200)

# Children are forked from a warm process, so that the kills land in the sweep, not in imports.
KILLS = """
import os, random, signal, time
import rmab_fast as rf
from rmab_fast.study import schedule
from tests.test_sweep_failures import STUDY

schedule._NUMBERS = 30_000
files = len(list(rf.sweep(STUDY, "clean").path.rglob("*.*")))
moments = random.Random(1)
for trial in range(20):
    stop_at, (reading, writing) = moments.randrange(files - 1), os.pipe()
    if not (child := os.fork()):
        replace = os.replace
        os.replace = lambda *paths: (os.write(writing, b"."), replace(*paths))
        os.write(writing, b".")
        rf.sweep(STUDY, f"killed{trial}")
        time.sleep(10)
        os._exit(0)
    os.close(writing)
    # Counting files spreads the kills over the run, however busy the machine is.
    for _ in range(1 + stop_at):
        os.read(reading, 1)
    time.sleep(moments.uniform(0, 0.002))
    os.kill(child, signal.SIGKILL)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


def assert_recovers(folder, clean, study):
    before = part_digests(folder)
    assert_same_run(rf.sweep(study, folder), clean)
    assert before.items() <= part_digests(folder).items()
    return len(before)


def test_kill_9_at_20_random_moments(python, tmp_path):
    done = python("-c", KILLS)
    assert done.stdout.split().count("-9") == 20, done.stderr
    clean = rf.load(tmp_path / "clean")
    kept = {assert_recovers(tmp_path / f"killed{trial}", clean, STUDY) for trial in range(20)}
    assert len(kept) >= 10


def test_a_write_that_fails_at_each_file_in_turn(tmp_path, monkeypatch):
    """The limit on file size makes the system refuse a write partway, as a full disk does."""
    study, replacing = small(replications=40), Store.replacing
    monkeypatch.setattr(schedule, "_NUMBERS", 6000)
    clean, limits = rf.sweep(study, tmp_path / "clean"), resource.getrlimit(resource.RLIMIT_FSIZE)
    failed = []

    @contextmanager
    def limited(store, name):
        if next(writes) == len(failed):
            resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
        try:
            with replacing(store, name) as file:
                yield file
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    while failed.count("run.json") < 2:
        folder, writes = tmp_path / str(len(failed)), count()
        with monkeypatch.context() as patch:
            patch.setattr(Store, "replacing", limited)
            with pytest.raises(OSError, match="Finished work is kept") as error:
                rf.sweep(study, folder)
        failed.append(str(error.value).partition(f"{folder}{os.sep}")[2].partition(":")[0])
        assert_recovers(folder, clean, study)
    assert {"traces/00000002.parquet", "summary.parquet"} < set(failed)


def interrupted(study, folder, monkeypatch):
    def progress(share):
        if len(list(folder.glob("tallies/*"))) >= 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(schedule, "_NUMBERS", 10_000)
    with pytest.raises(KeyboardInterrupt):
        rf.sweep(study, folder, progress=progress)


def test_an_incomplete_run_says_so_until_its_study_is_finished(tmp_path, monkeypatch):
    interrupted(small(name="first"), tmp_path, monkeypatch)
    with pytest.warns(IncompleteRunWarning):
        run = rf.load(tmp_path)
    assert not run.complete
    assert 0 < len(run.replications) == sum(cell.replications for cell in run.cells) < 900
    assert not rf.sweep(small(name="second", seed=6, replications=5), tmp_path).complete
    rf.sweep(small(name="first"), tmp_path)
    with warnings.catch_warnings(action="error"):
        assert rf.load(tmp_path).parameters["replications"].to_pylist() == [5] * 3 + [300] * 3


def test_a_study_cut_down_after_ctrl_c_can_finish(tmp_path, monkeypatch):
    interrupted(small(replications=10**5), tmp_path, monkeypatch)
    run = rf.sweep(small(randomizer=None), tmp_path)
    assert (run.complete, len(run.cells)) == (True, 1)


def test_ctrl_c_stops_a_long_batch(tmp_path):
    def progress(share):
        if share:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rf.sweep(small(horizon=10**9, traces=False), tmp_path, progress=progress)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("rmab")]


def test_a_second_writer_is_refused(tmp_path):
    with Store(tmp_path).writing(), pytest.raises(rf.InputError, match="another run is writing"):
        rf.sweep(small(), tmp_path)
    assert rf.sweep(small(), tmp_path).complete


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("summary.parquet", "mine", "something other than a run"),
        ("run.json", "[1]", "something other than a run"),
        ("run.json", json.dumps({"format": "rmab_fast run", "format_version": 2}), "version 2"),
    ],
)
def test_another_folder_is_refused_untouched(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    for use in (lambda: rf.sweep(small(), tmp_path), lambda: rf.load(tmp_path)):
        with pytest.raises(rf.InputError, match=message):
            use()
    with pytest.raises(rf.InputError, match="is a file"):
        rf.sweep(small(), tmp_path / name)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, text)]


def test_damaged_and_missing_files_are_named_and_made_again(tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "_NUMBERS", 20_000)
    clean = rf.sweep(small(), tmp_path / "clean")
    folder = shutil.copytree(clean.path, tmp_path / "run")
    (folder / "summary.parquet").unlink()
    (folder / "traces" / "00000002.parquet").unlink()
    (folder / "tallies" / "00000003.parquet").write_bytes(b"PAR1")
    with pytest.warns(IncompleteRunWarning):
        run = rf.load(folder)
    with pytest.raises(rf.InputError, match=r"00000003\.parquet is damaged"):
        _ = run.summary
    assert rf.dry_run(small(), folder).least.replications > 0
    with pytest.warns(UserWarning, match=r"00000003\.parquet was damaged"):
        assert_same_run(rf.sweep(small(), folder), clean)
    assert [path.read_bytes() for path in folder.glob("damaged/*")] == [b"PAR1"]


def flip(path, bit):
    data = bytearray(path.read_bytes())
    data[bit // 8 % len(data)] ^= 1 << bit % 8
    path.write_bytes(data)


@pytest.mark.filterwarnings("ignore:.*was damaged")
@pytest.mark.parametrize("name", ["replications/*", "traces/*", "tallies/*", "summary.parquet"])
def test_a_flipped_bit_never_changes_a_table_and_a_rerun_mends_it(tmp_path, name):
    """The files are so small that many flips land in a header or the footer."""
    study, bits = small(replications=3, horizon=5, randomizer="water_filling"), random.Random(1)
    clean = rf.sweep(study, tmp_path / "clean")
    for trial in range(12):
        folder = shutil.copytree(clean.path, tmp_path / str(trial))
        flip(min(folder.glob(name)), bits.randrange(1 << 30))
        with suppress(DamagedFileError):
            assert_same_run(rf.load(folder), clean)
        assert_same_run(rf.sweep(study, folder), clean)
        assert len(list(folder.glob("damaged/*"))) == ("/" in name)
        assert_same(pq.read_table(folder / "summary.parquet"), clean.summary)


def test_a_change_to_any_byte_of_a_part_is_noticed_or_harmless(tmp_path):
    table, pieces = pa.table({"x": [1.5, 2.5]}), [Piece("traces", "a", "", 0, 2, 2)]
    whole, path, harmless = encoded([table], pieces), tmp_path / "part", 0
    for byte in range(len(whole)):
        path.write_bytes(whole)
        flip(path, 8 * byte + byte % 8)
        with suppress(DamagedFileError), opened(path) as file:
            assert (file.read().to_pydict(), pieces_of(file)) == (table.to_pydict(), pieces)
            harmless += 1
    assert harmless <= len("body= footer=")  # without these words it has no checksums to fail


def test_other_readers_can_verify_the_pages(tmp_path):
    path = min(rf.sweep(small(), tmp_path).path.glob("traces/*"))
    flip(path, 8 * (path.stat().st_size // 4))
    with pytest.raises(OSError, match="CRC"):
        pq.read_table(path, page_checksum_verification=True)


def test_a_study_whose_part_was_set_aside_by_another_is_unfinished(tmp_path):
    clean = rf.sweep(small(name="first"), tmp_path).summary
    flip(min(tmp_path.glob("tallies/*")), 800)
    with pytest.warns(UserWarning, match="was damaged"):
        assert "'first'" in str(rf.sweep(small(name="second", seed=6), tmp_path))
    assert_same(rf.sweep(small(name="first"), tmp_path).summary[len(clean) :], clean)


WITHOUT_FLOCK = """
import errno, fcntl, os, socket, sys
def flock(*_):
    raise OSError(errno.ENOSYS, "no flock")
fcntl.flock, socket.gethostname = flock, lambda: sys.argv[1]
from rmab_fast.study.store import Store
with Store("run").writing():
    os._exit(9)
"""


def test_a_lock_left_on_a_disk_without_flock_has_a_way_out(python):
    assert python("-c", WITHOUT_FLOCK, "one").returncode == 9
    refusal = python("-c", WITHOUT_FLOCK, "other").stderr
    os.remove(re.search("delete (.*) and run again", refusal)[1])
    assert python("-c", WITHOUT_FLOCK, "other").returncode == 9


def test_an_edited_summary_is_not_believed_and_is_written_again(tmp_path):
    summary, path = rf.sweep(small(), tmp_path).summary, tmp_path / "summary.parquet"
    pq.write_table(summary[:3], path)
    assert_same(rf.load(tmp_path).summary, summary)
    rf.sweep(small(), tmp_path)
    assert_same(pq.read_table(path), summary)


def test_a_copied_part_is_not_counted_twice(tmp_path):
    rf.sweep(small(), tmp_path)
    (tmp_path / "tallies/00000099.parquet").write_bytes(
        min(tmp_path.glob("tallies/*")).read_bytes()
    )
    with pytest.raises(rf.InputError, match=r"00000099\.parquet repeats replications"):
        rf.sweep(small(), tmp_path)
