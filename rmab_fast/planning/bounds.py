"""The regret bounds of Zhao, Wang and Ji, and the designs to which they apply.

Each function takes the rounds `t` as a number or an array, and bounds the expected pseudo-regret.
"""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from rmab_fast.errors import InputError
from rmab_fast.model.arms import Arms, Bernoulli, Gaussian
from rmab_fast.model.design import Design
from rmab_fast.model.policies import UCB1, Thompson
from rmab_fast.model.spec import NonNegative, Positive, Probability, Real, validated

Array = NDArray[np.float64]
_Means = Annotated[tuple[Real, ...], Field(min_length=1)]
_UnitMeans = Annotated[tuple[Probability, ...], Field(min_length=1)]


def _arguments(means: ArrayLike, kind: Any, t: ArrayLike) -> tuple[float, Array, Array]:
    """The best mean, the means below it, and ln t with a last axis for those arms."""
    values = np.array(validated("means", means, kind))
    rounds = np.asarray(t)
    if rounds.dtype.kind not in "iuf" or not np.all(np.isfinite(rounds) & (rounds >= 1)):
        raise InputError(f"t = {t!r}: should be rounds, each at least 1")
    return values.max(), values[values < values.max()], np.log(rounds, dtype=float)[..., None]


def bernoulli_thompson_bound(means: ArrayLike, t: ArrayLike, epsilon: float = 0.0) -> Array:
    """Theorem 3.1 without its O(1 + 1/ε²) term: Σ ((1+ε)²/KL(μ_k, μ*) + 1)·Δ_k·ln t."""
    from scipy.special import rel_entr

    best, others, log_t = _arguments(means, _UnitMeans, t)
    slack = (1 + validated("epsilon", epsilon, NonNegative)) ** 2
    divergence = rel_entr(others, best) + rel_entr(1 - others, 1 - best)
    # Pinsker's inequality, which rounding breaks for means that all but tie.
    divergence = np.maximum(divergence, 2 * (best - others) ** 2)
    return ((slack / divergence + 1) * (best - others) * log_t).sum(axis=-1)


def gaussian_thompson_bound(means: ArrayLike, t: ArrayLike, sd: float = 1.0) -> Array:
    """Theorem 3.1 without its O(1) term: Σ Δ_k·ln t + (18·ln(t·Δ_k²) + 13/2)/Δ_k, in sds.

    The second logarithm counts pulls, so it is held at zero while t·Δ_k² < 1.
    """
    best, others, log_t = _arguments(means, _Means, t)
    sd = validated("sd", sd, Positive)
    gap = (best - others) / sd
    return sd * (gap * log_t + (18 * np.maximum(log_t + 2 * np.log(gap), 0) + 6.5) / gap).sum(-1)


def ucb_bound(means: ArrayLike, t: ArrayLike) -> Array:
    """Theorem 3.2, for rewards in [0, 1]: Σ (8/Δ_k + Δ_k)·ln t + (π²/3 + 1)·Δ_k."""
    best, others, log_t = _arguments(means, _UnitMeans, t)
    gap = best - others
    return ((8 / gap + gap) * log_t + (np.pi**2 / 3 + 1) * gap).sum(axis=-1)


class Theorem(NamedTuple):
    """A bound as a function of the rounds, with its name for a legend."""

    label: str
    bound: Callable[[ArrayLike], Array]


def _follows_algorithm_1(design: Design, arms: int) -> bool:
    """Whether each round sees all earlier outcomes, and is randomised with chance at most K/t."""
    if design.stop or design.uses_probabilities or design.delay:
        return False
    if design.opening not in ("turns", "shuffled"):
        return False
    if design.randomizer is None:
        return True
    scale, decay, _ = design.randomizer.rate
    coin = design.randomizer.built_in and not design.randomizer.adds_noise
    return coin and scale <= arms and (decay >= 1 or scale == 0)


def applicable_theorem(arms: Arms, design: Design) -> Theorem | None:
    """The theorem whose conditions these arms and this design meet, if there is one."""
    arms = validated("arms", arms, Arms)
    design = validated("design", design, Design)
    if type(design.policy) not in (UCB1, Thompson):
        return None
    if isinstance(design.policy, Thompson) and not design.policy.is_standard:
        return None
    design = design.resolve(arms.known)
    if arms.drift or arms.random_means or not _follows_algorithm_1(design, len(arms)):
        return None
    policy, means = design.policy, np.array(arms.means)
    mirrored = 1 - means if design.lower_is_better else means
    sd, prior_n, prior_total = map(np.asarray, (vars(policy)["sd"], *policy.prior()))
    low, high = arms.support
    if isinstance(policy, UCB1) and np.all(sd == 1) and low >= 0 and high <= 1:
        return Theorem("Theorem 3.2", partial(ucb_bound, mirrored))
    if not isinstance(policy, Thompson) or policy.family != arms.family:
        return None
    label = "Theorem 3.1 (explicit terms)"
    if isinstance(arms, Bernoulli) and (policy.prior_alpha, policy.prior_beta) == (1, 1):
        return Theorem(label, partial(bernoulli_thompson_bound, mirrored))
    if isinstance(arms, Gaussian) and np.ptp(np.append(sd, arms.sds)) == 0:
        vague = np.all(prior_n <= 1) and not prior_total.any()
        bound = partial(gaussian_thompson_bound, design.sign * means, sd=arms.sds[0])
        return Theorem(label, bound) if vague else None
    return None


def regret_bound(arms: Arms, design: Design, t: ArrayLike | None = None) -> Array | None:
    """The bound on expected pseudo-regret after `t` rounds, or None if no theorem applies.

    `t` defaults to the horizon.
    """
    theorem = applicable_theorem(arms, design)
    if theorem is None:
        return None
    return np.asarray(theorem.bound(design.horizon if t is None else t))
