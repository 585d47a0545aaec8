"""What the methods that run the design again share."""

import math
import time
from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from rmab_fast.chunks import chunks
from rmab_fast.engine import rerun as engine
from rmab_fast.errors import InputError
from rmab_fast.inference.fitted import Fit, World
from rmab_fast.inference.logged import Logged
from rmab_fast.inference.method import Evidence, Method, Question
from rmab_fast.inference.models import Model, model_of
from rmab_fast.inference.needs import ends_of, periods_of, spread_of
from rmab_fast.inference.periods import Periods
from rmab_fast.model.spec import Count, PerArm

TIE = 1e-7  # discrete statistics that differ by rounding alone are ties
_PILOT = 32
Replays = Annotated[Count, Field(le=10**7)]


def rerun(
    data: Evidence, r: int, world: World, replays: range, ends: tuple[int, ...]
) -> Iterator[Periods]:
    """Replays of row `r`'s design, some at a time. Their noise is the same whatever the world."""
    assert data.design
    entropy = np.random.SeedSequence(data.seed, spawn_key=(data.start + r,))
    seed = int(entropy.generate_state(1, np.uint64)[0]) >> 1
    for some in chunks(replays, 4 * len(data.arms) * len(ends)):
        yield Periods.between(
            *engine.rerun(world.arms, data.design, some, seed, ends, world.measured)
        )


class Rerunning(Method, abstract=True):
    """A method that runs the design again, `replays` times, on arms fitted to the data.

    `sd` concerns rewards of no other family: a number or one an arm if known, "equal" for one
    unknown sd, and by default each arm's own.
    """

    replays: Replays = 999
    sd: PerArm | Literal["equal"] | None = None

    def model(self, data: Evidence) -> Model:
        if data.design is None:
            raise InputError(f"{self.kind} runs the design again, so it needs the design")
        return model_of(data.arms.family, self.sd, len(data.arms))

    def fits(self, data: Evidence) -> list[Fit]:
        """Each row's, which is worked out only when it is used."""
        model = self.model(data)
        spread = spread_of(data, None if model.is_family else self.sd)
        rows = (part.row(r) for part in periods_of(data) for r in range(part.n.shape[1]))
        return [Fit(data, r, periods, model, spread) for r, periods in enumerate(rows)]

    def check_replays(self, alpha: float) -> None:
        if alpha * (self.replays + 1) < 1:
            raise InputError(
                f"{type(self).__name__}.replays = {self.replays}: should be at least "
                f"{math.ceil(1 / alpha) - 1}, or no test at alpha = {alpha} can reject"
            )

    def tests(self, data: Evidence, question: Question) -> int:
        """About how many sets of replays its answer about one log takes."""
        return 1

    def seconds(self, data: Evidence, question: Question) -> float:
        """About how long its answer about one log takes, judged by timing a few replays."""
        (fit,), tests, ends = self.fits(data), self.tests(data, question), ends_of(data)
        if not tests or not fit.can_run:
            return 0.0
        world = fit.world(fit.means(drifts=True), drifts=True)
        list(rerun(data, 0, world, range(1), (min(len(data.arms), ends[-1]),)))  # compiles
        began = time.perf_counter()
        list(rerun(data, 0, world, range(_PILOT), ends))
        return (time.perf_counter() - began) * tests * self.replays / _PILOT

    def objection(self, data: Evidence) -> str | None:
        log = data.whole if isinstance(data, Logged) else None
        if log is not None and log.count is not None and log.feedback is not None:
            return "counts do not tell how the reward goes with the outcome that steered allocation"
        return None

    def collected(self, data: Evidence) -> str:
        """What it assumes of how the log came about."""
        assert data.design
        rounds = int(data.checkpoints[-1])
        early = f", and that ending at round {rounds:,} had nothing to do with the outcomes"
        return f"that the given design was followed{early if rounds < data.design.horizon else ''}"
