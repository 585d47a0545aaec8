"""adaptr, an R package, on a three-arm trial that both run. It needs `Rscript` on the path."""

import io
import shutil
import subprocess
from functools import partial

import numpy as np
import pytest

import rmab_fast as rf

RATES, BATCH, HORIZON, THEIR_TRIALS, TRIALS = (0.25, 0.2, 0.3), 200, 2000, 500, 10_000

# The first line of output is the seconds, and each other is a trial's superiority and pulls.
# Its summaries of each posterior use the mean and sd, which are quicker than its default.
SCRIPT = f"""
spec <- adaptr::setup_trial_binom(
  arms = c("A", "B", "C"), true_ys = c{RATES}, highest_is_best = FALSE, robust = FALSE,
  max_n = {HORIZON}, look_after_every = {BATCH}, superiority = 0.99, inferiority = 0.01
)
took <- system.time(run <- adaptr::run_trials(spec, {THEIR_TRIALS}, base_seed = 1, cores = 1))
cat(took[["elapsed"]], "\\n")
for (trial in run$trial_results) {{
  cat(1 * (trial$final_status == "superiority"), trial$trial_res$ns_all, "\\n")
}}
"""


def _r(script):
    return subprocess.run(["Rscript", "-e", script], capture_output=True, text=True, check=False)


def test_adaptr(measure, report):
    if not shutil.which("Rscript") or _r("library(adaptr)").returncode:
        pytest.skip("needs R with adaptr")
    answer = _r(SCRIPT)
    assert answer.returncode == 0, answer.stderr
    took, _, trials = answer.stdout.partition("\n")
    design = rf.Design(
        rf.Thompson(),
        horizon=HORIZON,
        batches=rf.Batches(size=BATCH),
        stop=rf.PosteriorStop(superiority=0.99, drop=0.01),
        opening="random",
        lower_is_better=True,
    )
    ours = partial(rf.simulate, rf.Bernoulli(RATES), design, replications=TRIALS, seed=1, threads=1)
    result = ours()
    both = (
        np.loadtxt(io.StringIO(trials)),
        np.c_[result.decision == rf.Decision.SUCCESS, result.pulls],
    )
    theirs, own = (np.c_[each, each[:, 1:].sum(axis=1)] for each in both)  # and the sample size
    error = np.sqrt(theirs.var(axis=0) / len(theirs) + own.var(axis=0) / len(own))
    assert (np.abs(theirs.mean(axis=0) - own.mean(axis=0)) < 4.5 * error).all()
    job = f"{TRIALS:,} three-arm trials with ten looks, one core"
    report(job, measure(ours), {"adaptr": float(took) * TRIALS / THEIR_TRIALS})
