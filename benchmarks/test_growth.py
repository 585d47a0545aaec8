"""Ten times the usual size should take at most about ten times as long."""

import pytest

from benchmarks.cases import HEADLINE, ours
from benchmarks.timing import seconds

USUAL = HEADLINE[2]._replace(randomizer="gumbel_noise", horizon=2000, replications=256)  # no skips
TENFOLD = {
    "arms": {"means": USUAL.means * 10},
    "horizon": {"horizon": 10 * USUAL.horizon},
    "replications": {"replications": 10 * USUAL.replications},
}


@pytest.mark.parametrize("name", TENFOLD)
def test_growth(measure, report, name):
    usual = {"ten usual jobs": 10 * seconds(ours(USUAL), 5)}
    report(f"ten times the {name}", measure(ours(USUAL._replace(**TENFOLD[name]))), usual, 0.8)
