"""Three baselines that do the job of `rf.simulate`: pulls, means and variances for each arm.

Each is what a careful user would write in that tool: running sums, one draw a round where one is
enough, no work for the rounds that the coin takes, and every core in use.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import numba
import numpy as np


class Case(NamedTuple):
    """A job in the baselines' own terms. Every sd is 1, and the rMAB coin is K/t."""

    policy: str
    randomizer: str
    family: str
    means: tuple[float, ...]
    horizon: int
    replications: int
    traces: bool = False
    stop: str = "none"


EPSILON, LAPLACE_EPSILON, GUMBEL_SCALE, COUNTER_EPSILON, DF, GAP, RATIO = (
    0.1,
    100,
    0.2,
    100,
    5,
    0.3,
    9,
)
BOUNDS = (-3.0, 4.0)
_LIL = 2 * 1.1 * math.sqrt(2 * 1.01)


def _bonus(xp, policy, n, log_t):
    if policy == "ucb1":
        return xp.sqrt(2 * log_t / n)
    if policy == "ucb":
        return xp.sqrt(2 * math.log(10) / n)
    return _LIL * xp.sqrt(xp.log(xp.log(1.01 * n + 2) / 0.005) / n)


def _statistics(pulls, sums, squares):
    with np.errstate(invalid="ignore", divide="ignore"):
        return pulls, sums / pulls, (squares - sums * sums / pulls) / (pulls - 1)


@cache
def _numba_loop(policy, randomizer, family, traces, stop):
    """The flags are constants in the closure, so each case compiles to a loop of its own."""
    greedy, eps, decaying = (
        policy == p for p in ("greedy", "epsilon_greedy", "decaying_epsilon_greedy")
    )
    ucb1, ucb, lil, moss = (policy == p for p in ("ucb1", "ucb", "lil_ucb", "moss"))
    thompson, narrow = policy == "thompson", policy == "narrow_thompson"
    in_turn, at_random = policy == "round_robin", policy == "random_allocation"
    uniform, filling = randomizer == "uniform_sampling", randomizer == "water_filling"
    laplace, gumbel = randomizer == "laplace_noise", randomizer == "gumbel_noise"
    private, shared = randomizer == "private_counter", greedy or eps or decaying
    bernoulli, poisson = family == "bernoulli", family == "poisson"
    exponential, student = family == "exponential", family == "student_t"
    gap_stop, lil_stop = stop == "gap_stop", stop == "lil_stop"

    @numba.njit(parallel=True, error_model="numpy")
    def loop(means, horizon, pulls, sums, squares, arm_trace, reward_trace):
        count = len(means)
        node_scale = (BOUNDS[1] - BOUNDS[0]) * (int(np.log2(horizon)) + 1) * count / COUNTER_EPSILON
        for r in numba.prange(len(pulls)):
            n, s, q = np.zeros(count), np.zeros(count), np.zeros(count)
            seen, nodes = np.zeros(count), np.zeros((count if private else 0, 32))
            for t in range(1, horizon + 1):
                arm = 0
                if t <= count:
                    arm = t - 1
                elif (uniform or filling) and np.random.random() < count / t:
                    arm = np.argmin(n) if filling else np.random.randint(count)
                elif (
                    at_random
                    or (eps and np.random.random() < EPSILON)
                    or (decaying and np.random.random() < 1 / (t - 1))
                ):
                    arm = np.random.randint(count)
                elif in_turn:
                    arm = np.argmin(n) if uniform or filling else (t - 1) % count
                else:
                    best, noise, scale = -np.inf, 0.0, 0.0
                    log_t = math.log(t) if ucb1 else 0.0
                    if laplace:
                        rest = t - 1
                        while rest:
                            scale, rest = scale + count / LAPLACE_EPSILON, rest & (rest - 1)
                    for k in range(count):
                        if laplace and (k == 0 or not shared):
                            noise = np.random.laplace(0.0, scale)
                        total = seen[k] if private else s[k] + noise
                        if thompson and bernoulli:
                            if private:
                                total = min(max(total, 0.0), n[k])
                            failures = n[k] - (total if private else s[k])
                            score = (
                                np.random.beta(1 + total, 1 + failures)
                                if total > -1
                                else np.random.random()
                            )
                        elif thompson and poisson:
                            score = np.random.gamma(1 + max(total, 0.0), 1 / (1 + n[k]))
                        elif thompson and exponential:
                            score = (1 + max(total, 0.0)) / np.random.gamma(1 + n[k], 1.0)
                        else:
                            score = total / n[k]
                            if thompson:
                                score += np.random.standard_normal() / math.sqrt(n[k])
                            elif narrow:
                                score += np.random.standard_normal() / (n[k] + 1)
                            elif ucb1:
                                score += math.sqrt(2 * log_t / n[k])
                            elif ucb:
                                score += math.sqrt(2 * math.log(10) / n[k])
                            elif lil:
                                score += _LIL * math.sqrt(
                                    math.log(math.log(1.01 * n[k] + 2) / 0.005) / n[k]
                                )
                            elif moss:
                                score += math.sqrt(
                                    max(math.log(horizon / (count * n[k])), 0.0) / n[k]
                                )
                        if gumbel:
                            score += np.random.gumbel(0.0, GUMBEL_SCALE)
                        if score > best:
                            best, arm = score, k
                if bernoulli:
                    x = 1.0 if np.random.random() < means[arm] else 0.0
                elif poisson:
                    x = float(np.random.poisson(means[arm]))
                elif exponential:
                    x = np.random.exponential(means[arm])
                elif student:
                    x = means[arm] + np.random.standard_t(DF)
                else:
                    x = means[arm] + np.random.standard_normal()
                n[arm] += 1
                s[arm] += x
                q[arm] += x * x
                if private:
                    level = 0
                    while not (int(n[arm]) >> level) & 1:
                        seen[arm] -= nodes[arm, level]
                        level += 1
                    nodes[arm, level] = np.random.laplace(0.0, node_scale)
                    seen[arm] += min(max(x, BOUNDS[0]), BOUNDS[1]) + nodes[arm, level]
                if traces:
                    arm_trace[r, t - 1], reward_trace[r, t - 1] = arm, x
                if lil_stop and t >= count and n[arm] >= 1 + RATIO * (t - n[arm]):
                    break
                if gap_stop and t % count == 0:
                    first = second = -np.inf
                    for k in range(count):
                        first, second = (
                            max(first, s[k] / n[k]),
                            max(second, min(first, s[k] / n[k])),
                        )
                    if first > second + GAP:
                        break
            pulls[r], sums[r], squares[r] = n, s, q

    return loop


def _trace_arrays(case, rows):
    shape = (rows, case.horizon) if case.traces else (0, 0)
    return np.empty(shape, np.int16), np.empty(shape)


def plain_numba(case):
    """A `prange` loop over replications, on `np.random`."""
    sums = np.empty((3, case.replications, len(case.means)))
    loop = _numba_loop(case.policy, case.randomizer, case.family, case.traces, case.stop)
    loop(np.array(case.means), case.horizon, *sums, *_trace_arrays(case, case.replications))
    return _statistics(*sums)


def vectorises(case):
    """Whether the NumPy and JAX baselines apply. They cannot leave stopped runs out."""
    return case.stop == "none" and case.randomizer != "private_counter" and case.policy != "moss"


def _pick(xp, draw, case, t, n, s):
    """One round's arms for all replications. `draw(name, shape, *parameters)` is the generator."""
    policy, randomizer, (rows, count) = case.policy, case.randomizer, n.shape
    total = s
    if randomizer == "laplace_noise":
        noise = draw("laplace", (rows, 1 if "greedy" in policy else count))
        total = s + noise * xp.bitwise_count(t - 1) * (count / LAPLACE_EPSILON)
    if policy == "thompson" and case.family == "bernoulli":
        a, b = 1 + total, 1 + n - s
        if randomizer == "laplace_noise":
            a, b = xp.where(a > 0, a, 1), xp.where(a > 0, b, 1)
        score = draw("beta", n.shape, a, b)
    elif policy == "thompson" and case.family == "poisson":
        score = draw("gamma", n.shape, 1 + xp.maximum(total, 0)) / (1 + n)
    elif policy == "thompson" and case.family == "exponential":
        score = (1 + xp.maximum(total, 0)) / draw("gamma", n.shape, 1 + n)
    elif "thompson" in policy:
        score = total / n + draw("normal", n.shape) / (
            xp.sqrt(n) if policy == "thompson" else n + 1
        )
    elif "ucb" in policy:
        score = total / n + _bonus(xp, policy, n, xp.log(t))
    else:
        score = -n if policy == "round_robin" else total / n
    if randomizer == "gumbel_noise":
        score = score + GUMBEL_SCALE * draw("gumbel", n.shape)
    arm = score.argmax(axis=1)
    if policy == "random_allocation":
        arm = draw("integers", (rows,), count)
    elif "epsilon" in policy:
        chance = EPSILON if policy == "epsilon_greedy" else 1 / (t - 1)
        arm = xp.where(draw("uniform", (rows,)) < chance, draw("integers", (rows,), count), arm)
    if randomizer in ("uniform_sampling", "water_filling"):
        other = (
            n.argmin(axis=1) if randomizer == "water_filling" else draw("integers", (rows,), count)
        )
        arm = xp.where(draw("uniform", (rows,)) < count / t, other, arm)
    return arm


def _reward(draw, family, means):
    if family == "bernoulli":
        return (draw("uniform", means.shape) < means).astype(means.dtype)
    if family == "poisson":
        return draw("poisson", means.shape, means).astype(means.dtype)
    if family == "exponential":
        return means * draw("exponential", means.shape)
    return means + (
        draw("t", means.shape, DF) if family == "student_t" else draw("normal", means.shape)
    )


_NUMPY_NAMES = {"uniform": "random", "t": "standard_t"} | {
    name: f"standard_{name}" for name in ("normal", "gamma", "exponential")
}


def _numpy_part(case, rows):
    generator, means, count = np.random.default_rng(), np.array(case.means), len(case.means)
    arm_trace, reward_trace = _trace_arrays(case, rows)

    def draw(name, shape, *parameters):
        return getattr(generator, _NUMPY_NAMES.get(name, name))(*parameters, size=shape)

    s = _reward(draw, case.family, np.tile(means, (rows, 1)))
    n, q, starts = np.ones_like(s), s * s, np.arange(rows) * count
    if case.traces:
        arm_trace[:, :count], reward_trace[:, :count] = np.arange(count), s
    for t in range(count + 1, case.horizon + 1):
        arm = _pick(np, draw, case, t, n, s)
        x, place = _reward(draw, case.family, means[arm]), starts + arm
        n.ravel()[place] += 1
        s.ravel()[place] += x
        q.ravel()[place] += x * x
        if case.traces:
            arm_trace[:, t - 1], reward_trace[:, t - 1] = arm, x
    return np.array([n, s, q])


def _split(part, case, threads):
    if threads == 1:
        return _statistics(*part(case, case.replications))
    rows = [len(share) for share in np.array_split(range(case.replications), threads)]
    with ThreadPoolExecutor(threads) as pool:
        return _statistics(*np.concatenate(list(pool.map(lambda r: part(case, r), rows)), axis=1))


def vectorised_numpy(case, threads=1):
    """NumPy over replications. More `threads` pay only where the draws release the GIL."""
    return _split(_numpy_part, case, threads)


@cache
def _jax_scan(case, rows):
    """In single precision, JAX's default, which favours it."""
    import jax
    import jax.numpy as jnp

    count = len(case.means)

    def drawer(key):
        keys = list(jax.random.split(key, 8))

        def draw(name, shape, *parameters):
            if name == "integers":
                return jax.random.randint(keys.pop(), shape, 0, *parameters)
            return getattr(jax.random, name)(keys.pop(), *parameters, shape=shape)

        return draw

    @jax.jit
    def scan(key, means):
        def step(state, t):
            (n, s, q), draw = state, drawer(jax.random.fold_in(key, t))
            arm = _pick(jnp, draw, case, t, n, s)
            x, hit = _reward(draw, case.family, means[arm]), jax.nn.one_hot(arm, count)
            state = n + hit, s + hit * x[:, None], q + hit * (x * x)[:, None]
            return state, (arm.astype(jnp.int16), x) if case.traces else None

        opening = _reward(
            drawer(jax.random.fold_in(key, 0)), case.family, jnp.tile(means, (rows, 1))
        )
        state = jnp.ones_like(opening), opening, opening * opening
        state, traces = jax.lax.scan(step, state, jnp.arange(count + 1, case.horizon + 1))
        return jnp.stack(state), opening, traces

    return lambda means: jax.block_until_ready(
        scan(jax.random.key(np.random.randint(2**31)), means)
    )


def _jax_part(case, rows):
    scan = _jax_scan(case._replace(means=(0.0,) * len(case.means)), rows)
    return np.asarray(scan(np.array(case.means, np.float32))[0], float)


def jax_scan(case, threads=1):
    """A jitted scan over rounds. XLA rarely spreads so small a step, so `threads` can do it."""
    return _split(_jax_part, case, threads)
