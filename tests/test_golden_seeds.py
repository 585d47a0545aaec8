"""What a seed gives, on every path through the engine.

These values say nothing of the law, which other tests check. They make any change to the draws
visible, since stored results of one stream version must agree. If one changes on purpose, raise
`STREAM_VERSION` and write them again with `python -m tests.test_golden_seeds`.
"""

import json
import zlib

import pytest

import rmab_fast as rf
from rmab_fast.random import STREAM_VERSION
from tests.conftest import ROOT

GOLDEN = ROOT / "tests" / "data" / "golden-seeds.json"
GAUSSIAN, BERNOULLI = rf.Gaussian([1, 0.7, 0.4]), rf.Bernoulli([0.6, 0.5, 0.3])
FILLING = rf.WaterFilling()
CASES = {
    "ties": (BERNOULLI, rf.Design(rf.Greedy(), FILLING, horizon=100)),
    "skipping by bounds": (BERNOULLI, rf.Design(rf.UCB1(), FILLING, horizon=9000)),
    "skipping with a coin": (GAUSSIAN, rf.Design(rf.EpsilonGreedy(0.01), horizon=3000)),
    "normal clocks": (GAUSSIAN, rf.Design(rf.Thompson(), FILLING, horizon=3000)),
    "beta clocks": (BERNOULLI, rf.Design(rf.Thompson(), FILLING, horizon=3000)),
    "gamma scores": (rf.Poisson([3, 2]), rf.Design(rf.Thompson(), horizon=100)),
    "noise": (GAUSSIAN, rf.Design(rf.Greedy(), rf.GumbelNoise(), horizon=100)),
    "stopping": (GAUSSIAN, rf.Design(rf.UCB1(), horizon=100, stop=rf.GapStop(0.5), delay=2)),
    "batches": (BERNOULLI, rf.Design(rf.Thompson(), horizon=100, batches=rf.Batches(4))),
    "binary totals": (BERNOULLI, rf.Design(rf.Thompson(), horizon=9000, batches=rf.Batches(900))),
    "normal totals": (GAUSSIAN, rf.Design(rf.Thompson(), horizon=9000, batches=rf.Batches(900))),
}


def digest(name):
    result = rf.simulate(*CASES[name], replications=300, seed=2027)
    rounded = (result.means * 1e5).round()  # the last digits may differ between libraries
    return zlib.crc32(result.pulls.tobytes() + result.chosen.tobytes() + rounded.tobytes())


@pytest.mark.parametrize("name", CASES)
def test_a_seed_gives_what_it_gave(name):
    golden = json.loads(GOLDEN.read_text())
    assert (STREAM_VERSION, digest(name)) == (golden["stream_version"], golden[name])


if __name__ == "__main__":
    values = {"stream_version": STREAM_VERSION} | {name: digest(name) for name in CASES}
    GOLDEN.write_text(json.dumps(values, indent=1) + "\n")
