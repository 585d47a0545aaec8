"""Users' own parts, methods and metrics: the manual's examples against naive NumPy, and faults."""

import math
import pickle
import re
import sys
import types

import numba
import numpy as np
import pytest

import rmab_fast as rf
from tests.checks import assert_mean, assert_same_mean, row
from tests.conftest import ROOT

BERNOULLI, GAUSSIAN = rf.Bernoulli([0.7, 0.5, 0.2]), rf.Gaussian([1, 0.5, 0.2], sd=[1, 3, 0.5])
MANUAL = {}
for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S)[:3]:
    exec(block, MANUAL := MANUAL or {"__name__": "manual"})
MyExp3, NeymanPulls, ipw = (MANUAL[name] for name in ("MyExp3", "NeymanPulls", "ipw"))


def run(policy, randomizer=None, arms=GAUSSIAN, replications=50, traces=False, **options):
    design = rf.Design(policy, randomizer, **{"horizon": 100} | options)
    return rf.simulate(arms, design, replications=replications, seed=1, traces=traces)


def naive_pulls(arms, chances_of, size, update=None, replications=4000, horizon=60, delay=0):
    """Turns until the first look, then draws from chances that change every `size` rounds."""
    rng, rows, count = np.random.default_rng(7), np.arange(replications), len(arms)
    pulls, n, s, q, state = np.zeros((5, replications, count))
    first, history = next(t for t in range(size, horizon, size) if t >= count + delay), []
    for t in range(1, horizon + 1):
        if t <= first:
            chances = np.tile(np.arange(count) == (t - 1) % count, (replications, 1)) * 1.0
        elif (t - 1) % size == 0:
            chances = chances_of(n, s, q, state, np.arange(t, min(t + size, horizon + 1)))
        arm = (chances.cumsum(axis=1)[:, :-1] < rng.random((replications, 1))).sum(axis=1)
        means, sds = np.array(arms.means)[arm], np.array(arms.sds)[arm]
        x = rng.random(replications) < means if arms is BERNOULLI else rng.normal(means, sds)
        pulls[rows, arm] += 1
        history.append((arm, x * 1.0, chances[rows, arm]))
        if t > delay:
            arm, x, chance = history[t - 1 - delay]
            n[rows, arm] += 1
            s[rows, arm] += x
            q[rows, arm] += x * x
            if update:
                state[rows, arm] += update(x, chance)
    return pulls


TIMINGS = pytest.mark.parametrize(("size", "delay"), [(1, 0), (10, 0), (6, 4)])


def timing(size, delay):
    batches = rf.Batches(size) if size > 1 else None
    return {"batches": batches, "delay": delay, "opening": "turns", "horizon": 60}


@TIMINGS
def test_exp3_agrees_with_numpy(size, delay):
    def chances(n, s, q, log_weight, rounds):
        weights = np.exp(log_weight)
        return 0.6 * weights / weights.sum(axis=1, keepdims=True) + 0.4 / 3

    expected = naive_pulls(BERNOULLI, chances, size, lambda x, p: 0.4 * x / (3 * p), delay=delay)
    result = run(MyExp3(0.4), arms=BERNOULLI, replications=4000, **timing(size, delay))
    assert_same_mean(result.pulls, expected)
    assert_same_mean(result.pulls**2, expected**2)


@TIMINGS
def test_the_variance_weighted_rmab_agrees_with_numpy(size, delay):
    def chances(n, s, q, _, rounds):
        with np.errstate(divide="ignore", invalid="ignore"):
            sds = np.where(n > 1, np.sqrt((q - s * s / n) / (n - 1) + 0.01), 1.0)
        coin = np.minimum(1, 3 * 3 / rounds).mean()
        greedy = np.arange(3) == (s / n).argmax(axis=1)[:, None]
        return (1 - coin) * greedy + coin * sds / sds.sum(axis=1, keepdims=True)

    result = run(rf.Greedy(), NeymanPulls(3), replications=4000, **timing(size, delay))
    assert_same_mean(
        np.log(result.pulls), np.log(naive_pulls(GAUSSIAN, chances, size, delay=delay))
    )


@pytest.mark.parametrize("batches", [None, rf.Batches(10)])
def test_ipw_agrees_with_a_loop_and_has_no_bias(batches):
    options = {"batches": batches, "allocation": rf.Allocation(floor=0.1), "opening": "random"}
    result = run(rf.Thompson(), replications=1500, **options)
    table = result.summary(methods=[ipw])
    for k in range(3):
        bias = row(table, method="ipw", metric="bias", arm=k, versus=None)
        assert abs(bias["estimate"]) < 4 * bias["mcse"]
    log = result.log(3)
    scores = [
        x / p[1] if arm == 1 else 0.0
        for arm, x, p in zip(log.arm, log.reward, log.propensities, strict=True)
    ]
    found = row(rf.analyze(log, methods=[ipw]).table, method="ipw", arm="1", versus=None)
    assert found["estimate"] == pytest.approx(np.mean(scores))
    assert found["upper"] - found["estimate"] == pytest.approx(1.959964 * np.std(scores) / 10)


def test_a_method_may_give_covariances_or_no_errors():
    @rf.method
    def tied(data, shared=0.5):
        covariances = np.full((len(data.means), 3, 3), shared) + np.eye(3)
        return data.means, covariances

    table = run(rf.UCB1()).summary(methods=[tied, rf.method(lambda data: data.means + 1)])
    width = row(table, method="tied", metric="width", arm=1, versus=0)["estimate"]
    assert width == pytest.approx(2 * 1.959964 * math.sqrt(2))
    shifted, plain = (
        row(table, method=name, metric="bias", arm=2, versus=None)
        for name in ("lambda", "sample_mean")
    )
    assert shifted["estimate"] == pytest.approx(plain["estimate"] + 1)


def test_a_metric_is_averaged_under_its_own_name():
    @rf.metric
    def late_share(result, last=10):
        return (result.arm_trace[:, -last:, None] == np.arange(3)).mean(axis=1)

    result = run(rf.UCB1(), traces=True)
    table = run(rf.UCB1()).summary(metrics=[late_share.replace(last=20)])
    found = row(table, metric="late_share(last=20)", arm=1)
    shares = (result.arm_trace[:, -20:] == 1).mean(axis=1)
    assert found["estimate"] == pytest.approx(shares.mean())
    assert found["mcse"] == pytest.approx(shares.std(ddof=1) / math.sqrt(50))


class ToLast(rf.Randomizer):
    rate = rf.Rate(0.02)

    def score(self, arm, t):
        return arm.index


class ToLastByHook(rf.Randomizer):
    def chance(self, arms, t):
        return 0.02

    def probabilities(self, arms, t, out):
        out[-1] = 1


@pytest.mark.parametrize("randomizer", [ToLast(), ToLastByHook()], ids=repr)
@pytest.mark.parametrize("batches", [None, rf.Batches(3)], ids=repr)
def test_a_new_coin_is_played_as_itself_when_skipping_and_in_batches(randomizer, batches):
    arms = rf.Gaussian([5, 0, 0], sd=0.1)
    pulls = run(rf.Greedy(), randomizer, arms, 200, horizon=3000, batches=batches).pulls
    assert (pulls[:, 1] == 1).all()
    assert_mean(pulls[:, 2], 1 + 0.02 * 2997)


class Many(rf.Policy):
    a: float = 0
    b: float = 0
    c: float = 0
    d: int = 0
    widths: tuple[float, ...] = (0, 0, 0)
    shape: str = "root"

    def bonus(self, arm):
        width = self.widths[arm.index] + self.a + self.b + self.c + self.d
        return width / math.sqrt(arm.n) if self.shape == "root" else 0.0

    def score(self, arm, t):
        return arm.mean + self.bonus(arm)


def test_settings_may_be_many_and_of_any_plain_type():
    widths = tuple(sd * math.sqrt(2 * math.log(10)) for sd in GAUSSIAN.sds)
    np.testing.assert_array_equal(run(Many(widths=widths)).pulls, run(rf.UCB()).pulls)
    np.testing.assert_array_equal(run(Many(d=9, shape="flat")).pulls, run(rf.Greedy()).pulls)


def test_a_score_function_has_var_and_named_settings():
    @rf.policy
    def spread(var, n, least=2, sign=1):
        return 1e9 - n if n < least else sign * var

    assert run(spread.replace(least=20)).pulls[:, 1].tolist() == [60] * 50
    assert run(rf.Custom(spread, least=20, sign=-1)).pulls[:, 2].mean() > 55
    cells = rf.Study(arms=GAUSSIAN, policy={"kind": spread, "least": [2, 3.5]}, horizon=9).cells()
    assert [repr(cell.design.policy) for cell in cells] == ["spread()", "spread(least=3.5)"]


class DropTheWorst(rf.Stop):
    after: int = 30

    def check(self, arms, t):
        if t == self.after:
            arms.dropped[arms.mean.argmin()] = t
        return rf.Decision.SUCCESS if t == 2 * self.after else rf.Decision.CONTINUE, 2


def test_a_stopping_rule_drops_arms_and_names_one():
    result = run(rf.RoundRobin(), stop=DropTheWorst(), traces=True)
    early = [
        [x[:30][a[:30] == k].mean() for k in range(3)]
        for a, x in zip(result.arm_trace, result.reward_trace, strict=True)
    ]
    worst = np.arange(3) == np.argmin(early, axis=1)[:, None]
    np.testing.assert_array_equal(result.dropped, 30 * worst)
    np.testing.assert_array_equal(result.pulls, np.where(worst, 10, 25))
    assert (result.chosen == 2).all()


def test_a_users_policy_assigns_and_replays_a_real_experiment():
    design = rf.Design(MyExp3(0.3), NeymanPulls(), horizon=60, batches=rf.Batches(20))
    log = rf.simulate(BERNOULLI, design, replications=1, seed=1).log(0)
    new = rf.allocate(rf.Log(log.arm[:40], log.reward[:40], names=log.names), design, seed=2**40)
    np.testing.assert_allclose(new.probabilities, log.propensities[40:])
    findings = rf.analyze(log, design, methods=rf.Replay(99), contrasts=[(1, 0)])
    found = row(findings.table, method="replay(replays=99)", arm="1", versus="0")
    assert -1 <= found["lower"] < found["estimate"] < found["upper"] <= 1


TABLE = np.ones(30)


def beyond(n):
    return TABLE[int(n)]


def raises(mean, n):
    if n > 20:
        raise ValueError("boom")
    return mean


class Short(rf.Policy):
    def probabilities(self, arms, t, out):
        out[0] = 0.9


class WritesMeans(rf.Policy):
    def probabilities(self, arms, t, out):
        arms.mean[0] = 1


class Unlikely(rf.Randomizer):
    def chance(self, arms, t):
        return 3 / (10 - t)


class NoArm(rf.Stop):
    def check(self, arms, t):
        return rf.Decision.SUCCESS, 3


class NoDecision(rf.Stop):
    def check(self, arms, t):
        return t > 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": rf.policy(raises)}, r"'raises' failed.*ValueError: boom.*line \d+: raise Val"),
        ({"policy": rf.policy(lambda n: beyond(n))}, r"IndexError.*line \d+: return TABLE"),
        ({"policy": Short()}, "'short' failed in round 4: probabilities .* do not sum to 1"),
        ({"policy": WritesMeans()}, r"cannot compile the policy 'writes_means' at .*line \d+"),
        ({"randomizer": Unlikely()}, "'unlikely' failed in round 8: a chance is not between"),
        ({"stop": NoArm()}, "named an arm that does not exist"),
        ({"stop": NoDecision()}, "check must return a Decision and an arm"),
        ({"policy": MyExp3(), "randomizer": rf.GumbelNoise()}, "has no scores for GumbelNoise"),
        ({"policy": MyExp3(), "randomizer": rf.LaplaceNoise(1)}, "does not read the arms' sums"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "",
)
def test_a_fault_stops_the_run_and_is_named(options, message):
    with pytest.raises(rf.InputError, match=message):
        run(**{"policy": rf.UCB1(), "replications": 600} | options)


def test_a_cell_that_fails_is_not_stored(tmp_path):
    @rf.method
    def broken(data):
        return data.means[:, 7]

    for changes, message in [
        ({"policy": rf.policy(raises)}, "boom"),
        ({"methods": [broken]}, r"'broken' failed: IndexError.*line \d+: return data.means"),
    ]:
        study = rf.Study(**{"arms": GAUSSIAN, "policy": rf.UCB1(), "horizon": 99} | changes)
        with pytest.raises(rf.InputError, match=message):
            rf.sweep(study, tmp_path)
        assert not list(tmp_path.rglob("*.parquet"))


lab = types.ModuleType("lab")
lab.config = types.ModuleType("lab.config")
lab.config.WIDTH, TABLES, SETTINGS = 0.0, (np.zeros(2000),), {"shift": 0.0}


@numba.vectorize
def scaled(n):
    return 0 * n


@numba.njit
def noisy():
    return np.random.normal()


@pytest.mark.parametrize(
    ("score", "edit"),
    [
        (lambda mean, n: mean + lab.config.WIDTH / n, "lab.config.WIDTH = 50.0"),
        (lambda mean, n: mean + TABLES[0][int(n)], "TABLES[0][1] = 50"),
        (lambda mean, n: mean + scaled(n), "scaled = numba.vectorize(lambda n: 50 / n)"),
    ],
    ids=["submodule", "tuple of arrays", "vectorize"],
)
def test_an_edit_makes_another_policy_and_leaves_a_result_alone(score, edit, tmp_path):
    policy = rf.policy(score)
    before = run(policy)
    np.testing.assert_array_equal(before.pulls, run(rf.Greedy()).pulls)
    exec(edit, globals())
    after = run(policy)
    assert after.design != before.design
    assert after.pulls.min() > 1 == before.pulls.min()
    before.to_parquet(tmp_path)
    stored = rf.load(tmp_path)
    assert row(stored.summary, metric="pulls", arm=2)["estimate"] == before.pulls[:, 2].mean()
    assert stored.cells[0].design == before.design


def test_an_edit_to_what_a_method_reads_is_computed_again(tmp_path, monkeypatch):
    shifted = rf.method(lambda data: data.means + SETTINGS["shift"])
    study = rf.Study(arms=GAUSSIAN, policy=rf.UCB1(), horizon=30, methods=[shifted])

    def bias():
        table = rf.sweep(study, tmp_path).summary
        return row(table, method="lambda", metric="bias", arm=0, versus=None)["estimate"]

    before = bias()
    monkeypatch.setitem(SETTINGS, "shift", 2.0)
    assert bias() == pytest.approx(before + 2)


def test_noise_behind_a_compiled_helper_is_refused():
    with pytest.raises(rf.InputError, match="own random numbers"):
        run(rf.policy(lambda mean: mean + noisy()))


def write_study(folder, width):
    folder.mkdir()
    (folder / "helper.py").write_text(f"def bonus(n):\n    return {width} / n**0.5\n")
    (folder / "parts.py").write_text(
        "import rmab_fast as rf\nfrom helper import bonus\n"
        "class Optimist(rf.Policy):\n    scale: float = 1\n"
        "    def score(self, arm, t):\n        return arm.mean + self.scale * bonus(arm.n)\n"
    )
    text = 'horizon = 60\narms = {kind = "gaussian", means = [0, 1]}\npolicy = "parts:Optimist"\n'
    (folder / "study.toml").write_text(text)
    return folder / "study.toml"


def test_two_studies_keep_their_own_modules_of_one_name(tmp_path):
    runs = [rf.sweep(write_study(tmp_path / f"{w}", w), tmp_path / f"run{w}") for w in (0, 5000)]
    greedy, even = (row(run.summary, metric="pulls", arm=0)["estimate"] for run in runs)
    assert even == 30 > 1.5 * greedy
    assert "helper" not in sys.modules


def test_another_process_needs_no_module_and_compiles_nothing(tmp_path, python, rmab):
    (cell,) = rf.Study.from_file(write_study(tmp_path / "study", 2)).cells()
    here = rf.simulate(cell.arms, cell.design, replications=9, seed=1, threads=1)
    here.to_parquet(tmp_path / "run")
    (tmp_path / "cell.pickle").write_bytes(pickle.dumps(cell))
    script = """
import pickle, rmab_fast as rf
from numba.core import event
print(rf.load("run").cells[0].design.policy)
cell = pickle.load(open("cell.pickle", "rb"))
with event.install_recorder("numba:run_pass") as recorder:
    pulls = rf.simulate(cell.arms, cell.design, replications=9, seed=1, threads=1).pulls
print(pulls.sum(axis=0)[0], sum("play" in e.data["qualname"] for _, e in recorder.buffer))
"""
    done = python("-c", script)
    assert done.stdout.split() == ["optimist(scale=1)", str(here.pulls[:, 0].sum()), "0"], (
        done.stderr
    )
    for name in "helper.py", "parts.py":
        (tmp_path / name).write_text((tmp_path / "study" / name).read_text())
    flags = "--arms gaussian:0,1 --horizon 60 --policy parts.py:Optimist:scale=3"
    assert "Optimist(scale=3.0)" in rmab("simulate", *flags.split()).stdout


class Boastful(rf.Policy):
    """Its bonus has a dip, which it promises not to have."""

    bonus = True

    def terms(self, arm):
        return arm.mean + (-3 if 300 <= arm.n < 303 else 0), 0.0


def test_check_passes_sound_parts_and_names_what_fails():
    assert "probabilities sum to one" in rf.check(MyExp3())
    with pytest.raises(rf.InputError, match="do not hold: skipping ahead has the same law"):
        rf.check(Boastful())
    with pytest.raises(rf.InputError, match="the seed fixes the result"):
        rf.check(rf.metric(lambda result: np.random.default_rng().random(len(result.pulls))))
    with pytest.raises(rf.InputError, match="do not hold: a replication is the same on its own"):
        rf.check(rf.method(lambda data: data.means - data.means.mean(axis=0)))


def test_a_subclass_with_new_hooks_loses_its_parents_promises():
    class Last(rf.RoundRobin):
        def score(self, arm, t):
            return arm.index

    assert run(Last()).pulls[0].tolist() == [1, 1, 98]


def test_one_parts_method_does_not_hide_anothers_state(python, tmp_path):
    """In a process of its own, where the method is the first thing that Numba is told about."""
    (tmp_path / "parts.py").write_text(
        """
import rmab_fast as rf

class Calls(rf.Policy):
    def weight(self, x):
        return 2 * x

    def score(self, arm, t):
        return self.weight(arm.mean)

class Keeps(rf.Policy):
    state = rf.State(weight=2.0)

    def score(self, arm, t):
        return arm.weight * arm.mean

arms, designs = rf.Gaussian([1, 0]), [rf.Design(p, horizon=50) for p in (Calls(), Keeps())]
first, second = (rf.simulate(arms, design, replications=20, seed=1) for design in designs)
assert (first.pulls == second.pulls).all()
"""
    )
    done = python("parts.py")
    assert done.returncode == 0, done.stderr


class Base:
    by = 1.0


class Shift(Base):
    pass


def test_a_method_is_known_by_the_classes_of_the_objects_that_it_reads(monkeypatch):
    shift = Shift()
    shifted = rf.method(lambda data: data.means + shift.by)
    before = [shifted.to_dict() for _ in range(50)]
    monkeypatch.setattr(Base, "by", 2.0)
    assert all(each == before[0] for each in before)
    assert shifted.to_dict() != before[0]
    shift.itself = shift
    with pytest.raises(rf.InputError, match="cannot be tracked"):
        shifted.to_dict()
