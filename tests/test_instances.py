"""True means drawn for each replication, and the distributions of regret and pulls."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import stats

import rmab_fast as rf
from rmab_fast.cli.spelling import spelled
from rmab_fast.model.arms import Arms
from rmab_fast.papers import reproduce
from tests.checks import LIMIT, assert_mean, row, rows

NORMAL, BETA = rf.Gaussian(rf.NormalMeans(3, 100, 2), sd=0.5), rf.Bernoulli(rf.BetaMeans(3, 2, 5))


def test_means_follow_their_law_and_are_independent_of_the_noise():
    design = rf.Design(rf.Greedy(), horizon=3)
    for arms, law in (BETA, stats.beta(2, 5)), (NORMAL, stats.norm(100, 2)):
        result = rf.simulate(arms, design, replications=20_000, seed=1)
        assert len(np.unique(result.true_means)) == 60_000
        assert stats.kstest(result.true_means.ravel(), law.cdf).pvalue > 1e-5
        centred = result.true_means - law.mean()
        assert_mean(centred * np.roll(centred, 1, axis=1), 0)
        assert_mean(result.means - result.true_means, 0)
        assert_mean(centred * (result.means - result.true_means), 0)


@given(st.integers(1, 1500), st.integers(0, 3000), st.integers(1, 700), st.integers(0, 2**63 - 1))
def test_a_replications_means_do_not_depend_on_the_others(arms, start, count, seed):
    law, count = rf.NormalMeans(arms), min(count, 1 + 5000 // arms)
    many = law.draw(seed, range(start, start + count))
    assert (many[-1] == law.draw(seed, range(start + count - 1, start + count))).all()
    assert (many != law.draw(seed ^ 1, range(start, start + count))).all()


@pytest.mark.parametrize("arms", [NORMAL, BETA], ids=repr)
@pytest.mark.parametrize(
    "design",
    [
        rf.Design(rf.UCB1(), horizon=3000),
        rf.Design(rf.Thompson(), rf.WaterFilling(), horizon=3000),
        rf.Design(rf.Thompson(), horizon=3000, batches=rf.Batches(size=500), delay=100),
        rf.Design(rf.UCB1(), horizon=300, stop=rf.GapStop(0.2), lower_is_better=True),
    ],
    ids=["skips", "clocks", "totals", "stops"],
)
def test_a_replication_is_that_of_fixed_arms_at_its_own_means(arms, design):
    result = rf.simulate(arms, design, replications=200, seed=3, start=7)
    for r in 0, 131, 199:
        fixed = arms.replace(means=result.true_means[r])
        alone = rf.simulate(fixed, design, replications=1, seed=3, start=7 + r)
        assert (alone.pulls[0] == result.pulls[r]).all()
        assert alone.means[0] == pytest.approx(result.means[r])
        assert alone.regret[0] == pytest.approx(result.regret[r])
    assert np.bincount(result.log(131).arm).tolist() == result.pulls[131].tolist()


def test_every_metric_uses_the_replications_own_truth():
    design = rf.Design(rf.RoundRobin(), horizon=90, lower_is_better=True)
    result = rf.simulate(NORMAL, design, replications=4000, seed=1)
    table, truth = result.summary(), result.true_means
    gaps = truth - truth.min(axis=1, keepdims=True)
    assert result.regret == pytest.approx(30 * gaps.sum(axis=1))
    assert result.simple_regret == pytest.approx(gaps[np.arange(4000), result.chosen])
    exact = {
        "pseudo_regret": result.regret,
        "simple_regret": result.simple_regret,
        "best_chosen": result.chosen == truth.argmin(axis=1),
        "realized_regret_per_round": result.means.mean(axis=1) - truth.min(axis=1),
    }
    for metric, values in exact.items():
        assert row(table, metric=metric)["estimate"] == pytest.approx(values.mean())
    for metric, value in ("bias", 0), ("rmse", 0.5 / np.sqrt(30)), ("coverage", 0.95):
        for each in rows(table, metric=metric, method="welch" if value == 0.95 else "sample_mean"):
            assert abs(each["estimate"] - value) < LIMIT * each["mcse"]


def test_the_testbed(tmp_path):
    """The expected regrets are from a separate NumPy program, with their standard errors."""
    assert "ε = 0.01" in reproduce("testbed", tmp_path)
    assert (tmp_path / "figures" / "testbed.png").exists()
    found = rows(rf.load(tmp_path).summary, metric="pseudo_regret")
    for ours, (value, error) in zip(found, [(523, 4), (348, 3), (234, 1)], strict=True):
        assert abs(ours["estimate"] - value) < LIMIT * np.hypot(error, ours["mcse"])


def test_a_long_list_of_arms_has_independent_noise(tmp_path):
    arms = [rf.Gaussian([0.01 * i, 0]) for i in range(100)]
    study = rf.Study(arms=arms, policy=["round_robin", "greedy"], horizon=2, replications=1)
    run = rf.sweep(study, tmp_path)
    noise = np.array(run.replications["means"].to_pylist())[:, 1].reshape(100, 2)
    assert (noise[:, 0] == noise[:, 1]).all()  # designs on the same arms stay paired
    assert len(set(noise[:, 0])) == 100
    assert not any("start" in name for name in run.parameters["setting"].to_pylist())
    for shared in study.replace(shared_noise=True), study.replace(replications=100):
        assert {cell.start for cell in shared.cells()} == {0}


def test_random_means_are_spelled_in_files_and_flags():
    assert Arms.from_dict(NORMAL.to_dict()) == NORMAL
    assert (
        spelled("--arms", "bernoulli:beta_means,means.arms=3,means.alpha=2,means.beta=5", Arms)
        == BETA
    )
    assert spelled("--arms", "gaussian:-1,0", Arms) == rf.Gaussian([-1, 0])
    with pytest.raises(rf.InputError, match="BetaMeans"):
        rf.Bernoulli(rf.NormalMeans())
    with pytest.raises(rf.InputError, match="drift"):
        rf.Gaussian(rf.NormalMeans(2), drift=rf.Trend([0, 1]))
    with pytest.raises(rf.InputError, match="fixed true means"):
        rf.sample_size(NORMAL, rf.Design(rf.Thompson(), horizon=100), seed=1)


LEVELS = [0, 0.1, 0.5, 0.975, 1]
STOPS = rf.Design(rf.UCB1(), horizon=2000, stop=rf.LilStop(2))


def test_quantiles_are_numpys_to_three_digits():
    result = rf.simulate(BETA, STOPS, replications=700, seed=1, checkpoints=[50])
    table, curves = result.summary(quantiles=LEVELS), result.curves(LEVELS)
    for level, name in zip(LEVELS, ["q0", "q10", "q50", "q97.5", "q100"], strict=True):
        for found, values in [
            (row(table, metric=f"pseudo_regret_{name}"), result.regret),
            (row(table, metric=f"simple_regret_{name}"), result.simple_regret),
            (row(table, metric=f"stopping_time_{name}"), result.stopping_time),
            (row(table, metric=f"pulls_{name}", arm=2), result.pulls[:, 2]),
            (row(curves, metric=f"pseudo_regret_{name}", round=50), result.regret_at(0)),
        ]:
            exact = np.quantile(values, level, method="inverted_cdf")
            assert found["estimate"] == pytest.approx(exact, rel=0.0051)
            assert found["estimate"] == float(f"{found['estimate']:.3g}")


def test_a_quantiles_error_is_its_spread_over_seeds():
    design = rf.Design(rf.UCB1(), horizon=30)
    results = (rf.simulate(NORMAL, design, replications=400, seed=seed) for seed in range(100))
    found = [row(r.summary([], quantiles=0.8), metric="pseudo_regret_q80") for r in results]
    ratio = np.std([f["estimate"] for f in found]) / np.mean([f["mcse"] for f in found])
    assert abs(ratio - 1) < LIMIT / np.sqrt(2 * len(found))


def test_a_sweep_in_two_steps_has_the_results_distributions(tmp_path):
    study = rf.Study(arms=[BETA, rf.Bernoulli([0.6, 0.3])], design=STOPS, seed=1, checkpoints=[50])
    rf.sweep(study.replace(replications=100), tmp_path)
    rf.sweep(study.replace(replications=200, quantiles=0.3), tmp_path)
    run = rf.sweep(study.replace(replications=300, quantiles=LEVELS), tmp_path)
    for cell in run.cells:
        result = rf.simulate(cell.arms, STOPS, replications=300, seed=1, checkpoints=[50])
        pairs = (run.summary, result.summary(quantiles=LEVELS)), (run.curves, result.curves(LEVELS))
        for stored, table in pairs:
            own = rows(stored, cell=cell.id)
            assert [each["metric"] for each in own] == table["metric"].to_pylist()
            np.testing.assert_array_equal([each["estimate"] for each in own], table["estimate"])
        kept = run.read("replications", cell).to_pydict()
        assert kept["regret"] == result.regret.tolist()
        assert kept["simple_regret"] == result.simple_regret.tolist()
        assert kept["true_means"] == (
            result.true_means.tolist() if cell.arms == BETA else [None] * 300
        )
    assert rf.write_report(run).exists()
