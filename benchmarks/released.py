"""Time a job on version 0.1.0, if RMAB_RELEASED names a checkout of it."""

import os
import subprocess
import sys

FOLDER = os.environ.get("RMAB_RELEASED")
_PROGRAM = """
import timeit
from rmab_fast import *
arms, design = {arms!r}, {design!r}
job = lambda: simulate(arms, design, replications={replications}, seed=1)
job()
print(min(timeit.repeat(job, number=1, repeat={repeats})))
"""


def released_seconds(arms, design, replications, repeats):
    program = _PROGRAM.format(arms=arms, design=design, replications=replications, repeats=repeats)
    return float(subprocess.check_output([sys.executable, "-c", program], cwd=FOLDER))
