"""The memory that compiled code works on.

A *block* plays up to `LANES` replications side by side, one to a *lane*. Each quantity is a row
with an entry a lane, so a loop over lanes becomes SIMD code. A *stage* is a routine that does
one part of round `t` for lanes `lo` to `hi`.
"""

from typing import Any, TypeAlias

import numpy as np
from numba import from_dtype, types

from rmab_fast.native.intrinsics import caller, viewer
from rmab_fast.native.routine import inline, routine

LANES = 128
LANE_STREAMS = 4

# Records as compiled code sees them; their fields are listed below.
Block: TypeAlias = Any
Arm: TypeAlias = Any
Trait: TypeAlias = Any
Parameters: TypeAlias = tuple[float, float, float, float, float]


def _fields(kind: Any, names: str, *shape: int) -> list[tuple[Any, ...]]:
    return [(name, kind, shape) for name in names.split()]


def _record(history: list[tuple[Any, ...]], rest: list[tuple[Any, ...]]) -> np.dtype:
    """A record whose leading rows, which follow a replication between lanes, are also `history`."""
    plain = np.dtype(history + rest, align=True)
    layout: dict[str, Any] = {name: entry[:2] for name, entry in (plain.fields or {}).items()}
    layout["history"] = (np.dtype((history[0][1], (len(history), LANES))), 0)
    kinds, offsets = zip(*layout.values(), strict=True)
    # An odd number of cache lines, so that the same row of successive arms shares no cache set.
    size = (-(-plain.itemsize // 64) | 1) * 64
    spec: Any = {"names": list(layout), "formats": kinds, "offsets": offsets, "itemsize": size}
    return np.dtype(spec, align=True)


TRAIT = np.dtype(
    # Rewards are summed as offsets from `origin`, which keeps variances right for huge means.
    # `level` is the mean as such an offset; `start` and `size` place the arm's data in `table`.
    _fields("f8", "origin level scale")
    + _fields("i8", "start size")
    # The policy's sd, and its prior as pseudo-observations; then those of the stopping rule.
    + _fields("f8", "sd prior_n prior_total stop_sd stop_prior_n stop_prior_total"),
    align=True,
)

ARM = _record(
    _fields("f8", "pulls total squares", LANES)
    + _fields("f8", "a b", LANES)  # the policy's two cached terms
    + _fields("f8", "reviewed", LANES)  # pulls at the last review for skipping
    + _fields("f8", "seen seen_total", LANES)  # if the policy does not see every true outcome
    + _fields("f8", "probability dropped", LANES),  # `dropped` is a round, or 0
    [
        *_fields("f8", "score ahead", LANES),  # `ahead`: one page of one lane's rewards
        ("trait", TRAIT),
        # Scratch for one lane at a time.
        *_fields("i8", "page eligible"),
        *_fields("f8", "ring_score wait weight p q high spread log_scale above"),
    ],
)

EDIT = np.dtype([("arm", "i8"), ("index", "i8"), ("reward", "f8")], align=True)

ARRAYS: dict[str, tuple[Any, int]] = {
    "arms": (ARM, 1),
    "queue": ("i8", 1),  # the next replication that no block has taken, and whether to pause
    "table": ("f8", 1),
    "checkpoints": ("i8", 1),
    "looks": ("i8", 1),
    "drift": ("f8", 2),
    "edits": (EDIT, 1),
    "script": ("i8", 1),
    "pending_arm": ("i8", 2),
    "pending_reward": ("f8", 2),
    "counter": ("f8", 3),
    "alone_terms": ("f8", 2),  # a, b and pulls of the lane that plays alone
    "alone_keys": ("i8", 1),
    "alone_rings": ("i8", 1),
    # Outputs; one that is not wanted has length 0.
    "pulls": ("i8", 3),
    "means": ("f8", 3),
    "variances": ("f8", 3),
    "regret": ("f8", 2),
    "stopping_time": ("i8", 1),
    "chosen": ("i8", 1),
    "decision": ("i1", 1),
    "dropped": ("i8", 2),
    "peak": ("f8", 1),
    "arm_trace": ("i2", 2),
    "reward_trace": ("f8", 2),
    "propensities": ("f8", 3),
    "explored": ("?", 2),
    "scores": ("f8", 3),
}

BLOCK = _record(
    # `slot` is the lane that a replication began in; `cost` is its regret under drift; `peak` is
    # the highest posterior probability that could have stopped it.
    _fields("i8", "replication slot decision winner", LANES) + _fields("f8", "cost peak", LANES),
    [
        # The round in play.
        *_fields("i8", "pick index ties", LANES),
        *_fields("f8", "coin best reward n total sd a b noise spare", LANES),
        *_fields("f8", "normals exponentials uniforms", LANES),
        # LLVM interleaves a loop only if the rows that it writes come before those that it reads.
        *_fields("f4", "variate", LANES),
        *_fields("u4", "word second_word", LANES),
        ("words", "u4", (LANE_STREAMS * 4, LANES)),
        ("postponed", "i8", (2 * LANES,)),  # replications that will start again
        ("quad", "i8", (LANE_STREAMS,)),
        # Progress. Lanes below `racing` play together, and the rest up to `live` skip alone.
        *_fields("i8", "t live racing alone review last_review look last_look"),
        *_fields("i8", "postponed_count idle"),
        *_fields("i8", "cursor alone_cursor piece finished fault"),  # the next checkpoint; drift
        *_fields("i8", "alone_replication alone_start draw_page"),
        *_fields("i8", "normals_used exponentials_used uniforms_used"),
        ("coin_fills", "?"),
        ("last_loss", "f8"),
        *_fields("f8", "randomize explore"),  # this round's chances of a coin's arm
        # The job.
        ("seed", "u8"),
        *_fields(
            "i8", "start replications width horizon last_round warmup turns rows delay batch_size"
        ),
        *_fields("?", "first_ties allots blind fills"),
        *_fields("?", "protects_control chooses_winner"),
        *_fields("f8", "sign skip_cost leader_sds softmax shape"),
        *_fields("f8", "policy randomizer stop choose allocation", 4),
        *_fields("f8", "coin_rate explore_rate", 3),
        *_fields("f8", "support", 2),  # rewards that the policy's model allows
        # Routines that the design picks; 0 where it has none.
        *_fields("i8", "select pull read_page learn conceal skip check rank"),
        *_fields("i8", "blur score_arms posterior move_means record hold_back observe"),
        *_fields("i8", "inspect sort_out consider"),
        *[(f"{name}_array", "i8", (4,)) for name in ARRAYS],
    ],
)

BLOCK_TYPE = from_dtype(BLOCK)
_LANE = types.uint64  # unsigned, so that indexing needs no test for a negative index


def signature(*arguments: Any, returns: Any = types.void) -> Any:
    """The signature of a routine that takes a block first."""
    return returns(BLOCK_TYPE, *arguments)


def over_lanes(*arguments: Any) -> Any:
    """The signature `(block, lo, hi, *arguments)`."""
    return signature(_LANE, _LANE, *arguments)


STAGE = over_lanes(types.int64)
SKIP = signature(_LANE, types.int64, types.int64)
NOISE = over_lanes(types.int64, types.int64)  # then an arm and a position in the policy's stream
stage = routine(STAGE)
run_stage = caller(STAGE)
run_skip = caller(SKIP)
run_on_block = caller(signature())


@stage
def nothing(block: Block, lo: int, hi: int, t: int) -> None:
    """The stage for a hook that a design does not use."""


@inline
def parameters(block: Block) -> Parameters:
    """The policy's settings and the goal's sign as values, which stay in registers in a loop."""
    return block.policy[0], block.policy[1], block.policy[2], block.policy[3], block.sign


def rows_until(name: str) -> int:
    """How many rows of an arm's history there are up to this one."""
    return list(ARM.names or ()).index(name) + 1


_SEEN = rows_until("seen") - 1


@inline
def seen_by(block: Block, arm: Arm) -> tuple[Any, Any]:
    """The rows with the count and the sum of the outcomes that decisions may use."""
    row = np.uint64(_SEEN if block.observe else 0)
    return arm.history[row], arm.history[row + np.uint64(1)]


def view(name: str) -> Any:
    """Make the function by which compiled code reaches one of `ARRAYS` from a block."""
    kind, dimensions = ARRAYS[name]
    return viewer(BLOCK_TYPE, f"{name}_array", from_dtype(np.dtype(kind)), dimensions)


arms_of = view("arms")


def header(array: np.ndarray) -> tuple[int, ...]:
    """What a block stores of an array. The caller keeps the array alive."""
    return (array.ctypes.data, *array.shape, 0, 0)[:4]
