"""The memory that a kernel works on.

A *group* plays up to `LANES` replications in lock-step, one to a *lane*. Each quantity is a row
with an entry for each lane, so a loop over lanes becomes SIMD code. A *stage* is a routine that
does one step of round t for all the lanes in lock-step.
"""

from typing import Any, TypeAlias

import numpy as np
from numba import from_dtype, types

from rmab_fast.model.arms import Traits
from rmab_fast.model.laws.best import CONTENDER
from rmab_fast.native.records import HEADER_WORDS, fields, viewer
from rmab_fast.native.routine import caller, inline, routine
from rmab_fast.random.streams import LANES, STREAMS

Group: TypeAlias = Any
ROLES = ("policy", "randomizer", "stop", "choose", "allocation")

# `rows[row, arm, lane]` holds what is known of each arm. Parts' states follow these rows.
PULLS = 0
# A count, a sum and a sum of squares start at each of these. Where every outcome is seen at once
# and unchanged, both are `PULLS`.
ARRIVED, SEEN = 1, 4
TERMS = 7  # the policy's two
PROBABILITY, DROPPED, CONTROL, REVIEWED = range(9, 13)
# Scratch rows, which hold nothing from one round to the next.
SCORE, WEIGHT, RESERVED, SHIFT = range(13, 17)
PRESENTED = 17  # n, total, mean, var and best, as one part sees them
FIRST_STATE = 22
ROW_LENGTH = LANES + 8  # an odd number of cache lines, so that rows do not compete for cache sets

# `traits[trait, arm]` holds what all lanes share: the `Traits`, then for each part its prior's
# count and sum, and its arm constants.
ORIGIN, LEVEL, SIZE = map(Traits._fields.index, ("origin", "level", "size"))

EDIT = np.dtype([("arm", "i8"), ("index", "i8"), ("reward", "f8")], align=True)
LATE = np.dtype([*fields("i8", "arrival row arm"), ("reward", "f8")])
PAGE = np.dtype([("rewards", "f8", (LANES,)), ("number", "i8"), ("padding", "i8", (7,))])

ARRAYS: dict[str, tuple[Any, int]] = {
    # Each group's own.
    "rows": ("f8", 3),
    "traits": ("f8", 2),
    "pulled_traits": ("f8", 2),  # trait × lane, of the arm that each lane pulls
    "memory": ("f8", 2),  # slot × the parts' memories
    "pending": ("f8", 3),  # round × slot × (arm, reward, probability)
    "contenders": (CONTENDER, 1),
    "pages": (PAGE, 1),  # the next rewards of each arm, for a lane that skips ahead
    "by_arm": ("f8", 2),  # scratch for one lane, in rows that run across the arms
    "keys": ("i8", 2),
    "segment": ("u1", 1),  # a record; see totals/segment.py
    # Inputs; one that is not given has length 0.
    "queue": ("i8", 1),  # the next replication that no group has taken, and whether to pause
    "carried": ("i8", 1),  # the rows that belong to a replication, and move with it between lanes
    "initial": ("f8", 2),  # their first values
    "varying": ("i8", 1),  # the traits that are gathered for each pull, as they differ by arm
    "reported": ("i8", 1),  # the rows that are written to `final`
    "table": ("f8", 1),
    "levels": ("f8", 2),  # replication × arm, where each replication has its own means
    "drift": ("f8", 2),
    "checkpoints": ("i8", 1),
    "looks": ("i8", 1),
    "opening_chances": ("f8", 1),
    "script": ("i8", 1),
    "edits": (EDIT, 1),
    "late": (LATE, 1),  # a log's late outcomes, in order of arrival
    "ruled": ("i8", 1),  # the looks whose decisions are on record
    "rulings": ("f8", 3),  # reported row × such look × arm
    "last_pulls": ("i8", 1),  # the last round in which a log pulls each arm
    # Outputs; one that is not wanted has length 0.
    "pulls": ("i8", 3),
    "outcomes": ("i8", 3),
    "means": ("f8", 3),
    "variances": ("f8", 3),
    "regret": ("f8", 2),
    "stopping_time": ("i8", 1),
    "chosen": ("i8", 1),
    "decision": ("i1", 1),
    "final": ("f8", 3),
    "arm_trace": ("i2", 2),
    "reward_trace": ("f8", 2),
    "propensities": ("f8", 3),
    "explored": ("?", 2),
    "scores": ("f8", 3),
    "overruled": ("i8", 1),
}

STAGES = (
    "draw extras opening move_means record observe perturb_outcome check choose review skip step"
)
STAGES += " read_page randomizer_arm reserve temper limit deliver rule inside"

GROUP = np.dtype(
    [
        ("streams", STREAMS),  # which also holds each lane's replication, and the arm it pulls
        # What moves with a replication. `slot` is the lane that it began in, and `cost` is its
        # regret under drift.
        *fields("i8", "slot decision winner", LANES),
        *fields("f8", "cost", LANES),
        # The round in play. `n` to `b` describe the arm that is pulled.
        *fields("f8", "coin randomize explore best sum", LANES),
        *fields("i8", "tied leaving", LANES),
        *fields("f8", "reward probability n total squares a b", LANES),
        ("postponed", "i8", (2 * LANES,)),  # replications that will start again
        # Progress. Lanes below `racing` are in lock-step and the rest, up to `live`, skip ahead.
        *fields("i8", "t live racing skipping look last_look review_at last_review"),
        *fields("i8", "checkpoint skipped_checkpoint piece postponed_count idle"),
        *fields("i8", "randomized averaged budget finished fault exception"),
        *fields("i8", "delivered ruling postponed_look"),  # along a log; see history.py
        # The job.
        *fields("i8", "start replications width first_round last_round horizon delay batch_size"),
        *fields("i8", "opening_end turns first_shuffle first_look arrived seen measured"),
        *fields("i8", "first_ties rotates chooses_winner checked"),
        *fields("f8", "rate exploring sign shape softmax streak_cost last_loss"),
        *fields("f8", "randomize_rate explore_rate", 3),
        *fields("i8", "settings first_row first_trait memory_start memory_size", len(ROLES)),
        # Addresses of the routines that the job needs beside its kernel, or 0.
        *fields("i8", STAGES),
        *[(f"{name}_array", "i8", (HEADER_WORDS,)) for name in ARRAYS],
    ]
)
# Whole cache lines, so that the groups of different threads share none.
GROUP = np.dtype([*GROUP.descr, ("padding", "u1", (64 - GROUP.itemsize % 64,))])
GROUP_TYPE = from_dtype(GROUP)


def signature(*arguments: Any, returns: Any = types.void) -> Any:
    """The signature of a routine that takes a group first."""
    return returns(GROUP_TYPE, *arguments)


INTEGER, REAL, LANE = types.int64, types.float64, types.uint64
STAGE = signature(INTEGER)
stage = routine(STAGE)
run_stage = caller(STAGE)
SKIP = signature(LANE, INTEGER, INTEGER)  # plays one lane from after one round up to another


@inline
def nothing(group: Group, t: int) -> None:
    """Stands in for a stage that a design does not have."""


def view(name: str, last: int = 0) -> Any:
    """Make the function by which compiled code reaches one of `ARRAYS` from a group."""
    kind, dimensions = ARRAYS[name]
    array = types.Array(from_dtype(np.dtype(kind)), dimensions, "C")
    return viewer(GROUP_TYPE, f"{name}_array", array, last)


rows_of, traits_of = view("rows", ROW_LENGTH), view("traits")
pulled_traits_of, checkpoints_of = view("pulled_traits", ROW_LENGTH), view("checkpoints")
