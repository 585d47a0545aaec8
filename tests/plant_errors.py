"""Plant plausible errors, one at a time, in a copy of the tree, and see that a test catches each.

Run `python -m tests.plant_errors [NAME ...]`. It takes about ten minutes, so CI leaves it out.
"""

# ruff: noqa: E501
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.conftest import ROOT

# name: source file, the right text, the wrong text, test file, and a pytest -k expression
ERRORS = {
    "wrong-lambda": ("engine/coins.py", "t - rate[2]", "t + 1 - rate[2]", "law", "every_policy"),
    "no-square-root": ("model/policies/conjugate.py", "arm.sd / np.sqrt(n)", "arm.sd / n", "law", "priors"),
    "ties-favour-first": ("engine/ties.py", "draw * np.int32(ties)", "draw * np.int32(ties - 1)", "law", "identical"),
    "laplace-popcount": ("model/randomizers.py", "count_bits(t - 1)", "count_bits(t)", "law", "Laplace"),
    "streak-line-lags": ("engine/skipping/streak.py", "base + slope * n\n", "base + slope * (n - 1)\n", "exact_traces", "streaks"),
    "streak-ignores-dips": ("engine/skipping/streak.py", "sign * total - loss > line", "sign * total > line", "exact_traces", "streaks"),
    "rivals-never-rise": ("engine/skipping/bounds.py", "rise * window", "rise * 0", "exact_traces", "streaks"),
    "wait-off-by-one": ("random/draws.py", "return 1 + int(", "return 2 + int(", "law", "skipped or clocks"),
    "coin-not-thinned": ("engine/skipping/lane.py", "if coin < rate + (1 - rate) * exploring:", "if coin < 1:", "law", "skipped"),
    "leader-never-dips": ("engine/skipping/clocks.py", "* window.chance < bound", "> 1 + bound", "law", "skipped or clocks"),
    "beta-tail-unnormalised": ("model/laws/beta.py", "(2 * math.pi * n)", "(3 * math.pi * n)", "law", "skipped or clocks"),
    "gamma-always-accepts": ("random/gamma.py", "f32(108 * 2.0**-24)", "f32(1e9 * 2.0**-24)", "law", "priors or gamma"),
    "arms-share-a-stream": ("random/streams.py", "stream << 24 | arm", "stream << 24", "variates", "uncorrelated"),
    "tie-shares-the-coin": ("engine/ties.py", "count, TIE, t)", "count, 0, t)", "law", "every_policy"),
    "stale-words": ("random/streams.py", "streams.quad[stream] = -1", "streams.quad[stream] += 0", "invariants", "index"),
    "outcome-seen-early": ("engine/job.py", "min(design.delay, design.horizon)", "max(min(design.delay, design.horizon) - 1, 0)", "allocation", "early"),
    "floor-not-paid-for": ("model/allocation.py", "spare -= floor if competes", "spare -= 0 if competes", "allocation", "closed_forms"),
    "node-noise-redrawn": ("model/randomizers.py", "= path[place - 1] + self.scale", "= self.scale", "private_counter", "node"),
    "variance-over-n": ("engine/binding.py", "0.0) / (n - 1) if", "0.0) / n if", "invariants", "traces"),
    "out-of-bounds": ("engine/feedback.py", "[t % group.delay]", "[t % (group.delay + 1)]", "invariants", "bounds"),
}  # fmt: skip


def caught(name):
    path, right, wrong, test, selection = ERRORS[name]
    with tempfile.TemporaryDirectory() as folder:
        for part in ("rmab_fast", "tests"):  # with their caches, so that only the error compiles
            shutil.copytree(ROOT / part, Path(folder, part))
        shutil.copy(ROOT / "pyproject.toml", folder)
        source = Path(folder, "rmab_fast", path)
        assert right in source.read_text(), f"{path} no longer holds {right!r}"
        source.write_text(source.read_text().replace(right, wrong))
        command = [sys.executable, "-m", "pytest", "-qx", f"tests/test_{test}.py", "-k", selection]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    # A failure to compile would not show that the test sees the error.
    return done.returncode == 1 and "AssertionError" in done.stdout


if __name__ == "__main__":
    survivors = 0
    for name in sys.argv[1:] or ERRORS:
        found = caught(name)
        survivors += not found
        print(f"{name}: {'caught' if found else 'SURVIVED'}", flush=True)
    sys.exit(survivors)
