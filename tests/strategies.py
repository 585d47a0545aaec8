"""Random valid experiments, for property-based tests."""

from hypothesis import assume, strategies as st

import rmab_fast as rf


def _perhaps(*strategies):
    return st.one_of(st.none(), st.none(), st.one_of(*strategies))


def _between(low, high):
    return st.floats(low, high, allow_subnormal=False)


POLICIES = st.one_of(
    st.sampled_from([rf.Greedy(), rf.UCB1(), rf.LilUCB(), rf.RoundRobin(), rf.RandomAllocation()]),
    st.sampled_from([rf.Thompson(), rf.NarrowThompson()]),
    st.builds(rf.EpsilonGreedy, _between(0, 1)),
    st.builds(rf.DecayingEpsilonGreedy, _between(0, 20)),
    st.builds(rf.UCB, _between(0.01, 0.9)),
)
RANDOMIZERS = st.one_of(
    st.none(),
    st.builds(rf.UniformSampling, _between(0, 10), _between(0, 2)),
    st.builds(rf.WaterFilling, _between(0, 10), _between(0, 2)),
    st.builds(rf.LaplaceNoise, _between(0.5, 100)),
    st.builds(rf.GumbelNoise, _between(0.01, 2)),
    st.builds(rf.PrivateCounter, _between(0.5, 100), st.just((-1, 2))),
)
OPTIONS = st.fixed_dictionaries(
    {
        "stop": _perhaps(
            st.builds(rf.GapStop, _between(0, 1)),
            st.builds(rf.LilStop, _between(1, 9)),
            st.builds(rf.MeanStop, _between(0, 1), _between(0, 1)),
            st.just(rf.SequentialTest(0.5, sd=0.3)),
            st.builds(rf.PosteriorStop, _between(0.8, 1), _between(0, 0.2), _between(0, 0.2)),
        ),
        "choose": _perhaps(st.sampled_from([rf.LargestMean(), rf.MostPulled(), rf.FixedArm(1)])),
        "batches": _perhaps(
            st.builds(rf.Batches, size=st.integers(1, 50), burn_in=_perhaps(st.integers(1, 50))),
            st.builds(rf.Batches, looks=st.sets(st.integers(1, 60), min_size=1).map(sorted)),
        ),
        "delay": st.sampled_from([0, 0, 1, 9, 500]),
        "allocation": _perhaps(
            st.builds(
                rf.Allocation,
                _between(0, 0.05),
                _between(0, 1),
                _between(0, 3),
                _perhaps(_between(0.1, 0.5)),
            )
        ),
    }
)


@st.composite
def experiments(draw):
    """Arms and a design. Half are plain enough, and long enough, to skip."""
    means = draw(st.lists(_between(0.05, 0.95), min_size=2, max_size=10))
    arms = draw(
        st.sampled_from(
            [
                *[
                    family(means)
                    for family in (rf.Gaussian, rf.Bernoulli, rf.Poisson, rf.Exponential)
                ],
                rf.StudentT(means, df=3),
                rf.Resample([[0, mean, 2] for mean in means]),
                rf.Gaussian(means, drift=rf.Trend(means[::-1])),
                rf.Bernoulli(means, drift=rf.Steps([5, 30], [means[::-1], means])),
            ]
        )
    )
    plain = draw(st.booleans())
    try:
        design = rf.Design(
            draw(POLICIES),
            draw(RANDOMIZERS),
            horizon=draw(st.integers(200, 1500) if plain else st.integers(len(means), 150)),
            ties=draw(st.sampled_from(["random", "first"])),
            lower_is_better=draw(st.booleans()),
            **({} if plain else draw(OPTIONS)),
        )
        design.resolve(arms.known)
    except rf.InputError:
        assume(False)
    return arms, design
