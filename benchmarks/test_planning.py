"""The cost of a sample-size search, and batched Thompson sampling against NumPy."""

import numpy as np
import pytest
from scipy import integrate, stats

import rmab_fast as rf
from benchmarks.timing import seconds
from rmab_fast.engine.replications import Replications

MEANS, HORIZON, BATCH, DRAWS = np.array([0.3, 0.32, 0.35, 0.4]), 2000, 200, 5000
BATCHED = rf.Design(rf.Thompson(), horizon=HORIZON, batches=rf.Batches(size=BATCH))


def sampled_probabilities(successes, pulls, rng):
    """Each arm's share of wins among posterior draws; rows are replications."""
    draws = rng.beta(1 + successes, 1 + pulls - successes, (DRAWS, *pulls.shape))
    return (draws.argmax(axis=-1)[..., None] == np.arange(len(MEANS))).mean(axis=0)


def numpy_trials(replications, seed=1):
    """The same trials, vectorised over replications, with one binomial draw an arm and batch."""
    rng = np.random.default_rng(seed)
    pulls = np.full((replications, len(MEANS)), BATCH // len(MEANS))
    successes = rng.binomial(pulls, MEANS)
    for _ in range(HORIZON // BATCH - 1):
        added = rng.multinomial(BATCH, sampled_probabilities(successes, pulls, rng))
        pulls, successes = pulls + added, successes + rng.binomial(added, MEANS)
    return pulls


def exact_probabilities(successes, pulls):
    x = np.linspace(0, 1, 8001)[:, None]
    posterior = stats.beta(1 + successes, 1 + pulls - successes)
    density, below = posterior.pdf(x), posterior.cdf(x)
    others = np.transpose([np.delete(below, k, axis=1).prod(axis=1) for k in range(len(pulls))])
    return integrate.simpson(density * others, x=x[:, 0], axis=0)


def test_batched_thompson_against_numpy(measure, report):
    def ours():
        return rf.simulate(rf.Bernoulli(MEANS), BATCHED, replications=200, seed=1).pulls

    own, theirs = ours(), numpy_trials(200)
    error = np.hypot(stats.sem(own), stats.sem(theirs))
    assert (np.abs(own.mean(axis=0) - theirs.mean(axis=0)) < 4 * error).all()
    baseline = {"NumPy with 5,000 draws": seconds(lambda: numpy_trials(200), repeats=1)}
    report("batched Beta Thompson, K = 4, T = 2,000, 10 looks", measure(ours), baseline, 10)


def test_integrated_probabilities_are_more_accurate_than_draws(benchmark, note):
    looks = range(BATCH, HORIZON, BATCH)
    options = {"replications": 10, "seed": 1, "checkpoints": looks, "traces": True}
    result = benchmark.pedantic(rf.simulate, (rf.Bernoulli(MEANS), BATCHED), options, rounds=1)
    pulls = result.arrays["pulls"][:-1].reshape(-1, len(MEANS))
    successes = np.rint(pulls * result.arrays["means"][:-1].reshape(pulls.shape))
    exact = np.array(list(map(exact_probabilities, successes, pulls)))
    integrated = result.propensities[:, looks].transpose(1, 0, 2).reshape(pulls.shape)
    sampled = sampled_probabilities(successes, pulls, np.random.default_rng(1))
    own, theirs = np.abs(integrated - exact).max(), np.abs(sampled - exact).max()
    note(f"largest error in a probability: {own:.2g}, and {theirs:.2g} from 5,000 draws")
    assert own <= theirs


THREE = rf.Bernoulli([0.3, 0.35, 0.55])
TRIAL = rf.Design(
    rf.Thompson(),
    horizon=240,
    batches=rf.Batches(size=30, burn_in=60),
    delay=10,
    allocation=rf.Allocation(control_share=0.4),
)
SEARCHES = {
    "round_robin": (rf.Gaussian([0.5, 0]), rf.Design(rf.RoundRobin(), horizon=100), None),
    "thompson": (
        rf.Gaussian([0.5, 0]),
        rf.Design(rf.Thompson(), rf.WaterFilling(), horizon=9),
        None,
    ),
    "ucb1_binary": (rf.Bernoulli([0.5, 0.3]), rf.Design(rf.UCB1(), horizon=100), None),
    "batched_trial": (THREE, TRIAL, [(1, 0), (2, 0)]),
    "posterior_stop": (THREE, TRIAL.replace(stop=rf.PosteriorStop(futility=0.1)), None),
}


@pytest.mark.parametrize("name", SEARCHES)
def test_search_cost(benchmark, report, note, monkeypatch, name):
    """In simulations at the answer, averaged over seeds: by the horizons simulated, and by time.

    A search's cost includes its confirmation. Equal allocation's answer is a second search.
    """
    arms, design, contrasts = SEARCHES[name]
    play, played = Replications.play.__func__, []

    def counted(cls, arms, design, replications, *arguments, **options):
        played.append(design.horizon * replications)
        return play(cls, arms, design, replications, *arguments, **options)

    def search(seed, replications=10_000):
        return rf.sample_size(
            arms, design, seed=seed, replications=replications, contrasts=contrasts
        )

    search(0, 200)
    seeds = range(1, 3 if design.stop else 6)
    monkeypatch.setattr(Replications, "play", classmethod(counted))
    sizes = benchmark.pedantic(lambda: list(map(search, seeds)), rounds=1)
    monkeypatch.undo()
    own = sum(played) / (10_000 * sum(size.horizon for size in sizes))
    note(f"sample size, {name}: a search plays the horizons of {own:.1f} simulations")
    once = seconds(
        lambda: rf.simulate(arms, sizes[0].design, replications=10_000, seed=1).summary()
    )
    baseline, time = {"15 simulations with their summaries": 15 * once}, benchmark.stats["mean"]
    report(f"sample size, {name}", time / len(seeds), baseline, 1)
    both = seconds(lambda: search(1).equal, 1)
    report(f"sample size, {name}, and equal allocation's too", both, baseline)
