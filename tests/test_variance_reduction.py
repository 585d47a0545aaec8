"""Control variates: the same means, honest and smaller errors, and tallies that still merge."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st
from scipy import stats

import rmab_fast as rf
from rmab_fast.inference import control_variates
from rmab_fast.inference.martingales import Martingales, Sample
from rmab_fast.inference.summary import SUMMARY, tabulate
from rmab_fast.inference.tally import tally_chunks
from tests.checks import LIMIT

ARMS = rf.Gaussian([1, 0.6, 0.3], sd=[1, 2, 0.5])
FILLED = rf.Design(rf.Greedy(), rf.WaterFilling(), horizon=60)
REGRETS = ("pseudo_regret", "realized_regret_per_round")


def columns(table, wanted=True):
    """The estimates and errors of the rows that control variates apply to, or of the others."""
    rows = [
        (row["estimate"], row["mcse"])
        for row in table.to_pylist()
        if wanted
        == (
            row["metric"] in REGRETS
            or (row["metric"], row.get("method", "sample_mean")) == ("bias", "sample_mean")
        )
    ]
    return np.array(rows, float).T


def martingales(result):
    """Replications × K × martingales, at the horizon."""
    values = Martingales(result, result.checkpoints[-1:])(Sample.of(result, slice(-1, None)))
    return np.concatenate(values[:, 0].transpose(0, 3, 1, 2))[: len(result)]


@pytest.mark.parametrize(
    "arms",
    [ARMS, rf.Bernoulli([0.3, 0.6, 0.5]), rf.StudentT([0, 1, 0.5], df=9)],
    ids=lambda arms: arms.kind,
)
def test_martingales_are_those_of_the_traces(arms):
    result = rf.simulate(arms, FILLED, replications=131, seed=3, start=7, traces=True)
    ends, values = [0, 1, 2, 4, 16, 60], martingales(result)
    for r, k in np.ndindex(131, 3):
        pulled = result.reward_trace[r, result.arm_trace[r] == k]
        sums = np.r_[0, np.cumsum(pulled - arms.means[k])] / arms.sds[k]
        n = np.minimum(ends, len(pulled))
        steps = np.diff(sums[n]) / np.sqrt([1, 1, 2, 12, 60])
        squares = np.diff(sums[n] ** 2 - n) / ends[1:]
        np.testing.assert_allclose(values[r, k, [2, 5, 8, 11, 0]], steps, atol=1e-9)
        np.testing.assert_allclose(values[r, k, [3, 6, 9, 12, 1]], squares, atol=1e-9)


REVENUE = np.r_[np.zeros(900), stats.lognorm(1.5).ppf(np.linspace(0.005, 0.995, 100))]
CELLS = {
    "plain": (ARMS, FILLED),
    "losses": (rf.Exponential([1, 2]), FILLED.replace(lower_is_better=True)),
    "data": (rf.Resample([[0, 0, 1, 9], [1, 2, 2], [1.5]]), FILLED),
    "skipping": (rf.Bernoulli([0.6, 0.4]), FILLED.replace(horizon=700)),
    "drift": (rf.Gaussian([1, 0], drift=rf.Trend(end=[0, 1])), FILLED),
    "delay and a stop": (ARMS, FILLED.replace(delay=5, stop=rf.GapStop(1.5))),
    "totals": (ARMS, FILLED.replace(horizon=5000, batches=rf.Batches(size=1000))),
    "random means": (rf.Bernoulli(rf.BetaMeans(arms=3, alpha=2, beta=2)), FILLED),
    "revenue": (rf.Resample([REVENUE, 1.5 * REVENUE]), FILLED),
    "many arms": (rf.Gaussian(np.linspace(0, 2, 8)), FILLED),
}


@pytest.mark.parametrize(("arms", "design"), CELLS.values(), ids=CELLS)
def test_means_are_unchanged_and_errors_fall(arms, design):
    result = rf.simulate(arms, design, replications=20_000, seed=1)
    values = martingales(result)
    assert (abs(values.mean(axis=0)) <= LIMIT * values.std(axis=0) / np.sqrt(len(values))).all()
    plain, reduced = (result.summary(variance_reduction=flag) for flag in (False, True))
    (before, error), (after, less) = columns(plain), columns(reduced)
    # What is taken away has at most about the variance of the metric.
    assert (abs(after - before) <= LIMIT * error).all()
    assert (less <= 1.05 * error).all()  # a fit that finds nothing adds a little noise
    assert less[: len(arms)].max() < 0.9 * error[: len(arms)].max()
    np.testing.assert_array_equal(columns(plain, False), columns(reduced, False))


def test_a_bias_that_is_known_exactly():
    """Greedy's third pull goes to the higher first reward, so each bias is -1 / (4√π)."""
    design = rf.Design(rf.Greedy(), horizon=3)
    result = rf.simulate(rf.Gaussian([0, 0]), design, replications=200_000, seed=1)
    estimate, error = columns(result.summary(variance_reduction=True))[:, :2]
    assert (abs(estimate + 1 / (4 * np.sqrt(np.pi))) < LIMIT * error).all()
    assert (error < columns(result.summary())[1, :2] / 3).all()


@pytest.mark.parametrize("arms", [ARMS, rf.Bernoulli([0.8, 0.2])], ids=lambda arms: arms.kind)
def test_errors_match_the_spread_over_seeds(arms):
    """Over 400 seeds an sd is known to 3.5%, so 15% is four standard errors."""
    runs = (rf.simulate(arms, FILLED, replications=600, seed=seed) for seed in range(400))
    found = np.array([columns(run.summary((), variance_reduction=True)) for run in runs])
    reported = np.sqrt((found[:, 1] ** 2).mean(axis=0))
    np.testing.assert_allclose(found[:, 0].std(axis=0, ddof=1) / reported, 1, atol=0.15)


@settings(max_examples=8)
@given(st.lists(st.integers(1, 1199), min_size=1, max_size=3, unique=True))
def test_tallies_merge_wherever_they_are_cut(cuts):
    ends, analysis = [0, *sorted(cuts), 1200], rf.Analysis(variance_reduction=True)
    whole = analysis.summary(rf.simulate(ARMS, FILLED, replications=1200, seed=5))

    def measures(start, stop):
        control_variates._fits.clear()  # as on another worker
        part = rf.simulate(ARMS, FILLED, replications=stop - start, start=start, seed=5)
        return analysis.measures(part)

    merged = tabulate(tally_chunks(map(measures, ends, ends[1:])), SUMMARY)
    np.testing.assert_array_equal(columns(merged), columns(whole))


def test_curves():
    result = rf.simulate(ARMS, FILLED, replications=5000, seed=2, checkpoints=[3, 10, 30])
    table = result.curves(variance_reduction=True)
    (before, error), (after, less) = columns(result.curves()), columns(table)
    assert (abs(after - before) <= LIMIT * error).all()
    assert (less <= 0.9 * error).all()
    last = table.filter(pa.compute.field("round") == 60)
    np.testing.assert_allclose(
        columns(last), columns(result.summary(variance_reduction=True)), 1e-5
    )


def test_arms_that_are_not_random_draws_are_left_alone():
    table = rf.RewardTable(np.random.default_rng(0).normal(size=(2, 60)))
    for arms in table, rf.StudentT([1, 0], df=2):
        result = rf.simulate(arms, FILLED, replications=50, seed=1)
        reduced = result.summary(variance_reduction=True)
        np.testing.assert_array_equal(columns(reduced), columns(result.summary()))


def test_kurtoses():
    values = np.array([0, 0, 1, 9])
    for arms, excess in [
        (rf.Gaussian([1], sd=2), 0),
        (rf.StudentT([1], df=7), stats.t(7).stats("k")),
        (rf.Bernoulli([0.1]), stats.bernoulli(0.1).stats("k")),
        (rf.Exponential([3]), stats.expon().stats("k")),
        (rf.Poisson([0.2]), stats.poisson(0.2).stats("k")),
        (rf.Resample([values]), stats.kurtosis(values)),
    ]:
        assert arms.kurtoses == pytest.approx([3 + excess])


def test_a_study_measures_the_same_cells_again(tmp_path):
    file = tmp_path / "study.toml"
    file.write_text(
        'arms = {kind = "gaussian", means = [1, 0.5]}\npolicy = "greedy"\nhorizon = 60\n'
        'randomizer = "water_filling"\nbaseline = {randomizer = "none"}\nreplications = 3000\n'
        "variance_reduction = true\n"
    )
    study, found = rf.Study.from_file(file), []
    for each in study.replace(variance_reduction=False), study:
        run = rf.sweep(each, tmp_path / "run")
        found.append([columns(table) for table in (run.summary, run.curves, run.comparisons)])
    assert len(run.cells) == 2
    for (before, error), (after, less) in zip(*found, strict=True):
        assert (abs(after - before) <= LIMIT * error).all()
        assert (less <= error).all()
        assert less.sum() < 0.95 * error.sum()


def test_a_precision_target_needs_fewer_replications(tmp_path):
    target = {"metric": "bias", "method": "sample_mean", "mcse": 0.006}
    study = rf.Study(arms=ARMS, design=FILLED, precision=target)
    counts = []
    for flag in False, True:
        summary = rf.sweep(study.replace(variance_reduction=flag), tmp_path / str(flag)).summary
        assert columns(summary)[1, :3].max() <= 0.006
        counts.append(max(summary["n"].to_pylist()))
    assert counts[1] <= counts[0] / 3
    direct = rf.simulate(ARMS, FILLED, replications=counts[1], seed=0)
    np.testing.assert_array_equal(
        columns(summary), columns(direct.summary(variance_reduction=True))
    )
