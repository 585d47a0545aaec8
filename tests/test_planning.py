import math

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import stats

import rmab_fast as rf
from rmab_fast.planning.nulls import default_nulls
from rmab_fast.planning.search import first_reaching
from rmab_fast.planning.trials import at_horizon, reads_horizon

TURNS = rf.Design(rf.RoundRobin(), horizon=100)
APART, EQUAL = rf.Gaussian([0.5, 0]), rf.Gaussian([0, 0])
FRESH = 20_000


def welch_t(result, arm=0, versus=1):
    n, mean, variance = result.pulls, result.means, result.variances
    with np.errstate(divide="ignore", invalid="ignore"):
        error = np.sqrt(variance[:, arm] / n[:, arm] + variance[:, versus] / n[:, versus])
        return np.where(error > 0, (mean[:, arm] - mean[:, versus]) / error, np.nan)


def fresh(arms, design, replications=FRESH):
    return rf.simulate(arms, design, replications=replications, seed=987)


def near(flags, rate, searched):
    """Within four standard errors, counting those of the search that set the rule."""
    return abs(flags.mean() - rate) < 4 * math.sqrt(
        rate * (1 - rate) * (1 / len(flags) + 1 / searched)
    )


def t_power(horizon, effect=0.5, alpha=0.05, sides=2):
    df, shift = np.subtract(horizon, 2), effect * np.sqrt(horizon) / 2
    critical = stats.t.isf(alpha / sides, df)
    return stats.nct.sf(critical, df, shift) + (sides - 1) * stats.nct.cdf(-critical, df, shift)


@given(
    answer=st.integers(0, 600),
    start=st.integers(0, 500),
    slope=st.floats(1e-3, 10),
    shape=st.sampled_from([np.sign, np.tanh, np.cbrt, float]),
)
def test_the_search_finds_the_first_place_of_any_rising_function(answer, start, slope, shape):
    tried = []

    def excess(place):
        tried.append(place)
        return shape(place - answer + 0.25)

    found = first_reaching(excess, start, 500, slope=slope, stride=100, tolerance=0)
    assert found == (answer if answer <= 500 else None)
    assert len(set(tried)) == len(tried) < 45


class TestCalibrate:
    def test_equal_allocation_gives_students_critical_value(self):
        rule = rf.calibrate(
            EQUAL, TURNS.replace(horizon=12), seed=1, replications=100_000, method="pooled_t"
        )
        exact = stats.t.isf(0.025, 10)
        error = math.sqrt(0.05 * 0.95 / 100_000) / (2 * stats.t.pdf(exact, 10))
        assert abs(rule.critical_value - exact) < 4 * error

    def test_it_mends_an_inflated_test(self):
        design = rf.Design(rf.Thompson(), horizon=200)
        rule, t = (
            rf.calibrate(EQUAL, design, seed=1, method="welch"),
            np.abs(welch_t(fresh(EQUAL, design))),
        )
        assert (t > 1.96).mean() > 0.09
        assert near(t > rule.critical_value, 0.05, 10_000)
        assert rule.confirmed
        assert str(rule.critical_value) in str(rule)

    def test_the_confirmation_uses_replications_that_the_search_did_not(self):
        rule = rf.calibrate(EQUAL, TURNS, seed=1, replications=1000)
        t = np.abs(welch_t(rf.simulate(EQUAL, TURNS, replications=2000, seed=1)))
        searched, later = (t > rule.critical_value).reshape(2, -1).mean(axis=1)
        assert (searched, later) == (0.05, rule.type1_error.estimate)

    def test_the_worst_null_sets_the_value_for_the_whole_family(self):
        design = rf.Design(rf.UCB1(sd=0.3), horizon=150)
        nulls = [rf.Bernoulli([p] * 3) for p in (0.05, 0.5)]
        rule = rf.calibrate(nulls, design, seed=1, alternative="greater", method="welch")
        runs = [fresh(null, design) for null in nulls]
        rare, common = (np.fmax(welch_t(r, 1, 0), welch_t(r, 2, 0)) > rule.threshold for r in runs)
        assert rare.mean() < 0.04
        assert near(common, 0.05, 10_000)

    def test_ties_and_undefined_tests_do_not_reject(self):
        """Six pulls an arm allow few values of t, so the exact error can be enumerated."""
        rule = rf.calibrate(rf.Bernoulli([0.3, 0.3]), TURNS.replace(horizon=12), seed=1)
        p = np.arange(7) / 6
        variance = np.add.outer(p * (1 - p), p * (1 - p)) / 5
        t = np.abs(np.subtract.outer(p, p)) / np.sqrt(np.where(variance > 0, variance, np.inf))
        chance = np.outer(*[stats.binom.pmf(np.arange(7), 6, 0.3)] * 2)
        assert np.abs(t - rule.threshold).min() > 1e-3
        looser = t[t < rule.threshold].max() - 1e-9
        assert chance[t > rule.threshold].sum() <= 0.05 < chance[t > looser].sum()

    @pytest.mark.parametrize(
        ("null", "policy", "stop", "setting"),
        [
            (
                rf.Bernoulli([0.3] * 3),
                rf.Thompson(),
                rf.PosteriorStop(futility=0.05),
                "superiority",
            ),
            (EQUAL, rf.RoundRobin(), rf.GapStop(0.1), "gap"),
            (EQUAL, rf.UCB1(), rf.LilStop(), "ratio"),
            (rf.Gaussian([0]), rf.RoundRobin(), rf.MeanStop(0), "width"),
        ],
    )
    def test_a_stopping_threshold_holds_on_fresh_seeds(self, null, policy, stop, setting):
        # In batches a ratio of pulls takes too few values for any to give an error near alpha.
        batches = None if setting == "ratio" else rf.Batches(size=30)
        design = rf.Design(policy, horizon=120, stop=stop, batches=batches)
        rule = rf.calibrate(null, design, alpha=0.1, seed=1, replications=5000)
        assert getattr(rule.design.stop, setting) == rule.threshold
        assert near(fresh(null, rule.design).decision == rf.Decision.SUCCESS, 0.1, 5000)

    def test_five_looks_give_pococks_constant(self):
        """With a flat prior, a constant bound on the posterior is one on z: 2.413 (Pocock 1977)."""
        design = TURNS.replace(stop=rf.PosteriorStop(), batches=rf.Batches(size=20))
        rule = rf.calibrate(EQUAL, design, seed=1, replications=20_000)
        assert stats.norm.ppf(rule.threshold) == pytest.approx(2.413, abs=0.05)  # 4 errors

    def test_a_method_without_a_statistic_gets_a_level(self):
        design = TURNS.replace(batches=rf.Batches(size=50))
        rule = rf.calibrate(EQUAL, design, seed=1, replications=2000, method="batched_ols")
        assert (rule.setting, rule.critical_value) == ("level", None)
        assert rule.threshold == pytest.approx(0.05, abs=4 * math.sqrt(0.05 * 0.95 / 2000))

    def test_errors_that_no_threshold_can_stop_are_explained(self):
        design = TURNS.replace(stop=rf.PosteriorStop(drop=0.3), batches=rf.Batches(size=20))
        with pytest.raises(rf.InputError, match="lower `drop`"):
            rf.calibrate(EQUAL, design, seed=1, replications=400)

    @pytest.mark.parametrize(
        ("nulls", "options", "message"),
        [
            (APART, {}, "not a null scenario"),
            ([], {}, "at least 1 item"),
            ([EQUAL, rf.Gaussian([0] * 3)], {}, "should have 2 arms"),
            (EQUAL, {"replications": 50}, "at least 200"),
            (EQUAL, {"alpha": 5}, "alpha = 5"),
            (EQUAL, {"alpha": 1e-300}, "to be simulated"),
            (EQUAL, {"method": "bootstrap", "replications": 200}, "cannot decide a trial"),
            (rf.RewardTable([[1.0] * 99] * 2), {}, "use Resample"),
        ],
    )
    def test_bad_input(self, nulls, options, message):
        with pytest.raises(rf.InputError, match=message):
            rf.calibrate(nulls, TURNS, seed=1, **options)


class TestSampleSize:
    @pytest.mark.parametrize("calibrate", [True, False])
    def test_the_closed_form_of_128(self, calibrate):
        size = rf.sample_size(APART, TURNS, power=0.8, alpha=0.05, seed=1, calibrate=calibrate)
        assert t_power(126) < 0.8 < t_power(128)
        assert abs(size.horizon - 128) < 4 * size.mcse < 10
        assert abs(size.power.estimate - t_power(size.horizon)) < 6 * size.power.mcse
        assert size.equal is size
        assert size.pseudo_regret == (0.5 * (size.horizon // 2), 0)

    def test_the_curve_is_the_closed_form(self):
        size = rf.sample_size(APART, TURNS, power=0.9, alpha=0.025, alternative="less", seed=1)
        curve = {k: np.array(v) for k, v in size.curve(range(20, 300, 20)).to_pydict().items()}
        exact = t_power(curve["horizon"], alpha=0.025, sides=1)
        assert (np.abs(curve["power"] - exact) < 4 * curve["mcse"]).all()

    def test_the_stated_error_is_that_between_seeds(self):
        sizes = [rf.sample_size(APART, TURNS, seed=seed, replications=2000) for seed in range(160)]
        spread = np.std([size.horizon for size in sizes], ddof=1)
        assert spread / np.mean([size.mcse for size in sizes]) == pytest.approx(1, abs=0.4)

    def test_an_inflated_test_cannot_look_cheap(self):
        arms, design = rf.Gaussian([0.7, 0]), rf.Design(rf.Thompson(), rf.WaterFilling(), horizon=9)
        fair, cheap = (
            rf.sample_size(arms, design, seed=1, calibrate=c, method="welch") for c in (True, False)
        )
        assert cheap.interval[1] < fair.interval[0]
        assert "type I error is above" in str(cheap)
        assert fair.equal.horizon < fair.horizon
        bound = fair.calibration.critical_value
        assert near(np.abs(welch_t(fresh(arms, fair.design))) > bound, 0.8, 10_000)
        assert near(np.abs(welch_t(fresh(EQUAL, fair.design))) > bound, 0.05, 10_000)

    def test_a_stopping_rule_is_calibrated_at_the_answer(self):
        """Lower is better here, and the looks pass the answer."""
        looks = rf.Batches(looks=[30, 60, 90, 900])
        design = rf.Design(
            rf.Thompson(),
            horizon=900,
            stop=rf.PosteriorStop(),
            batches=looks,
            delay=5,
            allocation=rf.Allocation(floor=0.25),
            lower_is_better=True,
        )
        size = rf.sample_size(APART, design, seed=1, replications=3000)
        assert size.design.batches.looks == (30, 60, 90)
        null, effect = fresh(EQUAL, size.design, 8000), fresh(APART, size.design, 8000)
        assert near(null.decision == rf.Decision.SUCCESS, 0.05, 3000)
        assert near((effect.decision == rf.Decision.SUCCESS) & (effect.chosen == 1), 0.8, 3000)

    def test_requiring_every_contrast(self):
        arms, contrasts = rf.Gaussian([0, 0.5, 1]), [(1, 0), (2, 0)]
        size = rf.sample_size(arms, TURNS, seed=1, contrasts=contrasts, require="all")
        run = fresh(arms, size.design)
        weaker = np.minimum(np.abs(welch_t(run, 1, 0)), np.abs(welch_t(run, 2, 0)))
        assert near(weaker > size.calibration.threshold, 0.8, 10_000)

    def test_an_unreachable_target(self):
        size = rf.sample_size(APART, rf.Design(rf.Greedy(), horizon=100), seed=1)
        assert (size.horizon, size.interval) == (None, None)
        assert size.power.estimate < 0.5
        assert "No horizon up to 10,000 reached power 0.8" in str(size)
        assert size.equal.horizon
        assert rf.sample_size(APART, TURNS, seed=1, max_horizon=110).horizon is None

    def test_a_null_that_drifts_apart_before_the_answer_is_refused(self):
        null = EQUAL.replace(drift=rf.Steps([100], [[1, 0]]))
        with pytest.raises(rf.InputError, match="not a null scenario"):
            rf.sample_size(APART, TURNS, seed=1, nulls=null, calibrate=False)

    def test_a_huge_effect_needs_few_rounds(self):
        assert rf.sample_size(rf.Gaussian([100, 0]), TURNS, seed=1).horizon == 4

    @pytest.mark.parametrize(
        ("arms", "options", "message"),
        [
            (EQUAL, {}, "no effect"),
            (APART, {"alternative": "greater"}, "no effect"),
            (rf.Gaussian([1e-6, 0]), {}, "larger max_horizon"),
            (APART, {"power": 80}, "power = 80"),
            (APART, {"power": 0.01}, "above alpha"),
            (APART, {"power": 0.99999}, "500,000 replications"),
            (APART, {"correction": "holm"}, "calibrate=False"),
            (APART, {"contrast": [(0, 1)]}, "Did you mean 'contrasts'"),
            (APART, {"max_horizon": 1}, "at least 2"),
        ],
    )
    def test_bad_input(self, arms, options, message):
        with pytest.raises(rf.InputError, match=message):
            rf.sample_size(arms, TURNS, seed=1, **options)


@rf.policy
def hurried(mean, n, horizon):
    return mean + horizon / (20 * n)


COINS, SOME = rf.Bernoulli([0.5, 0.3]), rf.Batches(size=25)


@pytest.mark.parametrize(
    ("arms", "design"),
    [
        (COINS, rf.Design(rf.Thompson(), horizon=9, batches=SOME, delay=7)),
        (
            COINS,
            rf.Design(rf.Thompson(), horizon=120, batches=rf.Batches(looks=[70, 100], burn_in=65)),
        ),
        (COINS, rf.Design(rf.EpsilonGreedy(), horizon=9, batches=SOME)),
        (COINS, rf.Design(rf.UCB1(), rf.WaterFilling(), horizon=9)),
        (COINS, rf.Design(rf.UCB1(), horizon=9, delay=4, stop=rf.GapStop(0.3))),
        (COINS.replace(drift=rf.Steps([30], [[0.1, 0.9]])), rf.Design(rf.UCB1(), horizon=9)),
        (COINS.replace(drift=rf.Trend([0.1, 0.9])), rf.Design(rf.UCB1(), horizon=9)),
        (COINS, rf.Design(rf.UCB1(), rf.PrivateCounter(5), horizon=9)),
        (COINS, rf.Design(rf.UCB1(), rf.WaterFilling(scale=20), horizon=9, batches=SOME)),
        (COINS, rf.Design(rf.UCB1(), horizon=9, stop=rf.SequentialTest(0.9))),
        (COINS, rf.Design(hurried, horizon=9)),
    ],
)
def test_horizons_share_a_simulation_exactly_when_that_changes_nothing(arms, design):
    short = rf.simulate(arms, at_horizon(design, 60), replications=2000, seed=1)
    long = rf.simulate(arms, at_horizon(design, 120), replications=2000, seed=1, checkpoints=[60])
    same = np.array_equal(short.pulls, long.arrays["pulls"][0])
    assert reads_horizon(arms, short.design) == (not same)


def test_default_nulls_level_only_the_compared_arms():
    arms = rf.Bernoulli([0.2, 0.4, 0.9], drift=rf.Trend([0.3, 0.5, 0.8]))
    assert default_nulls(arms, [rf.Comparison(0, 1)], partial=True) == (
        rf.Bernoulli([0.2, 0.2, 0.9], drift=rf.Trend([0.3, 0.3, 0.8])),
        rf.Bernoulli([0.4, 0.4, 0.9], drift=rf.Trend([0.5, 0.5, 0.8])),
        rf.Bernoulli([(0.2 + 0.4) / 2] * 2 + [0.9], drift=rf.Trend([0.4, 0.4, 0.8])),
    )
    pilot = rf.Resample([[1, 2], [5, 9, 7]])
    assert [null.means for null in default_nulls(pilot, [rf.Comparison(1, 0)], False)] == [
        (1.5, 1.5),
        (7, 7),
        (4.8, 4.8),
    ]


def test_tied_best_arms_are_refused_when_a_stopping_rule_is_calibrated():
    design = TURNS.replace(stop=rf.GapStop(1))
    with pytest.raises(rf.InputError, match="no effect for this rule"):
        rf.sample_size(rf.Gaussian([0, 1, 1]), design, seed=1)


def test_a_plan_and_the_analysis_of_its_log_test_the_same_direction():
    arms = rf.Gaussian([1, 0, 0.2], names=["high", "Placebo", "low"])
    design = rf.Design(rf.Thompson(), rf.WaterFilling(), horizon=300)
    rule = rf.calibrate(
        arms.replace(means=[0] * 3), design, seed=1, replications=1000, alternative="greater"
    )
    assert rule.rule.startswith("concurrent on high - Placebo, low - Placebo: reject if z >")
    assert rule.check(arms).power.estimate > 0.5
    log = rf.simulate(arms, design, replications=1, seed=1).log(0)
    rows = rf.analyze(log, alternative="greater").table.to_pylist()
    naive = [row for row in rows if row["versus"] and row["method"] == "naive"]
    assert [(row["arm"], row["versus"]) for row in naive] == [
        ("high", "Placebo"),
        ("low", "Placebo"),
    ]
    assert naive[0]["p_value"] < 0.05


def test_an_adaptive_design_keeps_its_level_under_drift_by_default():
    floor, null = rf.Allocation(floor=0.1), rf.Bernoulli([0.2, 0.2])
    design = rf.Design(rf.Thompson(), horizon=1400, batches=rf.Batches(size=100), allocation=floor)
    default, pooled = (
        rf.calibrate(null, design, seed=1, replications=3000, method=m) for m in (None, "welch")
    )
    assert default.drift.arms == null.replace(drift=rf.Trend([0.4, 0.4]))
    assert default.drift.type1_error.estimate < 0.05 + 4 * math.sqrt(2) * default.mcse
    assert pooled.drift.type1_error.estimate > 0.15
    assert "Under a drifting baseline the type I error is" in str(default)


@pytest.mark.parametrize(
    "null", [rf.Poisson([2, 2]), rf.Resample([[0, 1, 5]] * 2), rf.Resample([[0, 1]] * 2)]
)
def test_arms_that_cannot_drift_get_a_stand_in(null):
    rule = rf.calibrate(null, rf.Design(rf.Thompson(), horizon=60), seed=1, replications=400)
    assert rule.drift.arms.means == null.means
    assert rule.drift.arms.drift.end[0] > null.means[0]


def test_horizons_that_share_a_simulation_keep_their_own_periods():
    design = rf.Design(rf.UCB1(), horizon=100)
    size = rf.sample_size(rf.Gaussian([0, 0.8]), design, seed=1, replications=1000)
    together = size.curve([60, 100, 150]).to_pylist()
    assert together == [size.curve([horizon]).to_pylist()[0] for horizon in (60, 100, 150)]


def test_one_contrast_may_stand_alone():
    alone, listed = (rf.calibrate(EQUAL, TURNS, seed=1, contrasts=c) for c in [(1, 0), [(1, 0)]])
    assert alone.rule == listed.rule
    with pytest.raises(rf.InputError, match="at least one contrast"):
        rf.calibrate(EQUAL, TURNS, seed=1, contrasts=[])


def test_the_stated_error_of_a_calibration_is_its_spread_over_seeds():
    rules = [rf.calibrate(EQUAL, TURNS, seed=seed, replications=2000) for seed in range(60)]
    levels = 2 * stats.t.sf([rule.critical_value for rule in rules], 98)
    assert levels.std(ddof=1) == pytest.approx(rules[0].mcse, rel=4 / math.sqrt(2 * 59))
    assert f"± {rules[0].mcse:.2g};" in str(rules[0])


class TestDecide:
    ARMS = rf.Gaussian([0, 0.2, 0.6], names=["control", "low", "high"])
    DESIGN = rf.Design(rf.Thompson(), rf.WaterFilling(), horizon=90)

    @pytest.fixture
    def rule(self):
        null = self.ARMS.replace(means=[0, 0, 0])
        return rf.calibrate(null, self.DESIGN, seed=1, alternative="greater", method="welch")

    def test_it_applies_the_critical_value_to_each_contrast(self, rule):
        result = rf.simulate(self.ARMS, self.DESIGN, replications=20, seed=2)
        expected = np.column_stack([welch_t(result, arm, 0) for arm in (1, 2)])
        assert 0 < (expected > rule.critical_value).mean() < 1
        for r, t in enumerate(expected):
            log = result.log(r)
            order = [2, 0, 1, *range(3, len(log))]  # the names decide, not who came first
            table = {"arm": np.array(log.names)[log.arm[order]], "reward": log.reward[order]}
            found = rule.decide(table).to_pydict()
            assert (found["arm"], found["versus"]) == (["low", "high"], ["control"] * 2)
            assert found["statistic"] == pytest.approx(t, nan_ok=True)
            assert found["rejected"] == list(t > rule.critical_value)

    def test_an_uncalibrated_rule_reads_p_values(self):
        size = rf.sample_size(APART, TURNS, seed=1, calibrate=False, replications=1000)
        log = rf.simulate(APART, size.design, replications=1, seed=2).log(0)
        p = stats.ttest_ind(log.reward[log.arm == 0], log.reward[log.arm == 1], equal_var=False)[1]
        (row,) = size.calibration.decide(log).to_pylist()
        assert (row["p_value"], row["rejected"]) == (pytest.approx(p), p <= 0.05)

    def test_it_refuses_what_the_rule_does_not_cover(self, rule):
        log = rf.simulate(self.ARMS, self.DESIGN, replications=1, seed=2).log(0)
        gap = np.where(np.arange(90) == 40, np.nan, log.reward)
        for arm, reward in (log.arm[:60], log.reward[:60]), (log.arm, gap):
            with pytest.raises(rf.InputError, match="finished trial"):
                rule.decide(rf.Log(arm, reward, names=log.names))
        stopping = rf.calibrate(EQUAL, TURNS.replace(stop=rf.GapStop(1)), seed=1, replications=400)
        with pytest.raises(rf.InputError, match="allocate"):
            stopping.decide(log)
