"""Thompson sampling by inverse distribution functions, so that a better reward never lowers a draw.

This is the form in appendix A.3 of Shin, Ramdas and Rinaldo (2019). The usual Beta and gamma
samplers reject and retry, so their draws have the same law but are not monotone in the data.
"""

from functools import cache
from typing import Any

from llvmlite import binding
from numba import types
from numba.extending import get_cython_function_address

from rmab_fast.model.design import Design
from rmab_fast.model.laws import ScoreLaw
from rmab_fast.model.policies import Thompson
from rmab_fast.native.routine import inline
from rmab_fast.random.streams import POLICY, Streams, lane_words
from rmab_fast.random.variates import uniform

# Called by name, since an address would be wrong in the next process that reads the kernel cache.
# The last argument is a flag of Cython's.
_REAL = types.float64
_beta_quantile = types.ExternalFunction("rmab_betaincinv", _REAL(_REAL, _REAL, _REAL, types.intc))
_gamma_quantile = types.ExternalFunction("rmab_gammaincinv", _REAL(_REAL, _REAL, types.intc))


@inline
def _fill(streams: Streams, count: int, position: int) -> None:
    words = lane_words(streams, count, POLICY, position)
    for lane in range(count):
        streams.word[lane] = words[lane]


@inline
def _beta(streams: Streams, lane: int, a: float, b: float) -> float:
    return _beta_quantile(a, b, uniform(streams.word[lane]), 0)


@inline
def _poisson(streams: Streams, lane: int, a: float, b: float) -> float:
    return b * _gamma_quantile(a, uniform(streams.word[lane]), 0)


@inline
def _exponential(streams: Streams, lane: int, a: float, b: float) -> float:
    return b / _gamma_quantile(a, uniform(streams.word[lane]), 0)


_RANKS = {"bernoulli": _beta, "poisson": _poisson, "exponential": _exponential}


@cache
def _link_quantiles() -> None:
    from scipy.special import cython_special

    # betaincinv comes in single and double precision, under names that Cython numbers.
    exported: Any = vars(cython_special)["__pyx_capi__"]
    for quantile in ("betaincinv", "gammaincinv"):
        name = next(
            name
            for name, capsule in exported.items()
            if name.endswith(quantile) and '"double (' in repr(capsule)
        )
        address = get_cython_function_address(cython_special.__name__, name)
        binding.add_symbol(f"rmab_{quantile}", address)


class _InverseThompson(Thompson, abstract=True):
    """It is abstract only so that a study cannot name it."""

    @property
    def law(self) -> ScoreLaw:
        _link_quantiles()
        return ScoreLaw(_fill, _RANKS[str(self.family)])


def coupled(design: Design) -> Design:
    """A resolved design with the same law, whose random scores are monotone in the rewards."""
    policy = design.policy
    if type(policy) is not Thompson or policy.family == "gaussian" or design.uses_probabilities:
        return design  # with batches or an allocation, no score is drawn
    return design.replace(policy=_InverseThompson(**vars(policy)))
