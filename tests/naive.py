"""The rules as the docs state them, in plain NumPy and Python, sharing no code with the package."""

import math

import numpy as np

import rmab_fast as rf


def bonus(policy, n, t):
    if policy.kind == "ucb1":
        return np.multiply(policy.sd, np.sqrt(2 * np.log(t) / n))
    if policy.kind == "ucb":
        return np.multiply(policy.sd, np.sqrt(2 * np.log(1 / policy.delta) / n))
    if policy.kind == "lil_ucb":
        e = policy.epsilon
        inner = np.log(np.log((1 + e) * n + policy.offset) / policy.delta)
        root = np.sqrt(2 * np.square(policy.sd) * (1 + e) * inner / n)
        return (1 + policy.beta) * (1 + math.sqrt(e)) * root
    return 0.0


def posterior_draw(policy, n, s, rng, noise=0.0):
    alpha, beta = policy.prior_alpha, policy.prior_beta
    if policy.family == "bernoulli":
        a, b = alpha + s + noise, beta + n - s
        return rng.beta(np.where(a > 0, a, 1), np.where(a > 0, b, 1))
    if policy.family == "poisson":
        return rng.gamma(alpha + np.maximum(s + noise, 0), 1 / (beta + n))
    if policy.family == "exponential":
        return 1 / rng.gamma(alpha + n, 1 / (beta + np.maximum(s + noise, 0)))
    prior = 0 if policy.prior_sd is None else policy.prior_sd**-2
    precision = prior + n / np.square(policy.sd)
    centre = (prior * (policy.prior_mean or 0) + (s + noise) / np.square(policy.sd)) / precision
    return rng.normal(centre, precision**-0.5)


def highest(score, ties, rng):
    top = score == score.max(axis=-1, keepdims=True)
    return (top if ties == "first" else top * (1 + rng.random(score.shape))).argmax(axis=-1)


def pick(design, t, n, s, rng):
    """An arm for each state. Arms are the last axis of `n` and `s`; `t` has the other axes."""
    policy, randomizer, count, shape = design.policy, design.randomizer, n.shape[-1], n.shape[:-1]
    kind, sign = randomizer.kind if randomizer else "none", -1 if design.lower_is_better else 1
    t = np.broadcast_to(t, shape)
    noise = 0.0
    if kind == "laplace_noise":
        draws = rng.laplace(size=(*shape, 1 if "greedy" in policy.kind else count))
        noise = draws * np.bitwise_count(t - 1)[..., None] * count / randomizer.epsilon
    if policy.kind == "thompson":
        score = sign * posterior_draw(policy, n, s, rng, noise)
    elif policy.kind == "narrow_thompson":
        score = sign * (s + noise) / n + rng.normal(size=n.shape) * policy.sd / (n + 1)
    elif policy.kind == "round_robin":
        score = -n - np.arange(count) / count
    else:
        score = sign * (s + noise) / n + bonus(policy, n, t[..., None])
    if kind == "gumbel_noise":
        score = score + rng.gumbel(scale=randomizer.scale, size=n.shape)
    arm = highest(score, design.ties, rng)
    explore = getattr(policy, "epsilon", 0) if "greedy" in policy.kind else 0
    if policy.kind == "decaying_epsilon_greedy":
        explore = policy.c / (t - 1)
    if policy.kind == "random_allocation":
        explore = 1
    if np.any(explore):
        arm = np.where(rng.random(shape) < explore, rng.integers(count, size=shape), arm)
    if kind in ("uniform_sampling", "water_filling"):
        landed = rng.random(shape) < randomizer.scale / t**randomizer.decay
        if kind == "water_filling":
            arm[landed] = highest(-n[landed], design.ties, rng)
        else:
            arm[landed] = rng.integers(count, size=landed.sum())
    return arm


def simulate(arms, design, replications, seed):
    """Pulls, means and the sums of squares, for Gaussian or Bernoulli arms."""
    rng, means, rows = np.random.default_rng(seed), np.array(arms.means), np.arange(replications)
    n, s, q = np.zeros((3, replications, len(means)))
    for t in range(1, design.horizon + 1):
        arm = np.full(replications, t - 1) if t <= len(means) else pick(design, t, n, s, rng)
        if arms.kind == "bernoulli":
            x = rng.random(replications) < means[arm]
        else:
            x = rng.normal(means[arm], np.array(arms.sds)[arm])
        n[rows, arm] += 1
        s[rows, arm] += x
        q[rows, arm] += x * x
    return n, s / n, q


def states(result):
    """Each arm's count and sum before every round, from the traces: replications × T × K."""
    pulled = result.arm_trace[..., None] == np.arange(len(result.arms))
    gained = pulled * np.nan_to_num(result.reward_trace)[..., None]
    return tuple(np.insert(a.cumsum(axis=1)[:, :-1], 0, 0, axis=1) for a in (pulled, gained))


def table(arms, seed, replications, length):
    """The reward table, replications × K × `length`, read by pulling the arms in turn."""
    design = rf.Design(rf.RoundRobin(), horizon=len(arms) * length, opening="turns")
    result = rf.Result.play(arms, design, replications, seed, traces=True, skip=False)
    return result.reward_trace.reshape(replications, length, len(arms)).transpose(0, 2, 1)


def stops(rule, t, n, seen, means, design):
    """Whether a stopping rule fires; `means` are of the `seen` outcomes."""
    if rule.kind == "gap_stop":
        second, first = sorted(-m if design.lower_is_better else m for m in means)[-2:]
        return (design.batches or t % len(n) == 0) and first > second + rule.gap
    if rule.kind == "lil_stop":
        return any(pulls >= 1 + rule.ratio * (t - pulls) for pulls in n)
    if rule.kind == "mean_stop":
        reach = rule.width / math.sqrt(seen[rule.arm])
        above = means[rule.arm] >= rule.boundary + reach
        return above if rule.side == "above" else means[rule.arm] <= rule.boundary - reach
    level = 2 * math.log(2 / rule.alpha)
    radii = 0.0
    for k in (rule.arm, rule.versus):
        variance = np.broadcast_to(rule.sd, len(n))[k] ** 2
        v, rho = seen[k] * variance, rule.tightest * variance / (level + math.log(1 + level))
        radii += math.sqrt((v + rho) * (math.log(1 + v / rho) + level)) / seen[k]
    return abs(means[rule.arm] - means[rule.versus]) > radii


def play(design, rewards, score=None):
    """A deterministic design on one reward table, with ties to the first arm: arms and rewards."""
    count, sign, batches = len(rewards), -1 if design.lower_is_better else 1, design.batches
    looks = range(1, design.horizon)
    if batches:
        looks = batches.looks or range(
            batches.burn_in or batches.size, design.horizon, batches.size
        )
    looks = {look for look in looks if look >= count + design.delay}
    arms, gains, n, seen, sums = [], [], [0] * count, np.zeros(count), np.zeros(count)
    arm, adapting = 0, False
    for t in range(1, design.horizon + 1):
        adapting |= t - 1 in looks
        if not adapting or design.policy.kind == "round_robin":
            arm = (t - 1) % count
        elif t - 1 in looks:
            means = sign * sums / seen
            scores = score(means, seen, t) if score else means + bonus(design.policy, seen, t)
            arm = int(np.argmax(scores))
        arms.append(arm)
        gains.append(rewards[arm][n[arm]])
        n[arm] += 1
        if t > design.delay:
            seen[arms[t - 1 - design.delay]] += 1
            sums[arms[t - 1 - design.delay]] += gains[t - 1 - design.delay]
        if design.stop and t in looks and stops(design.stop, t, n, seen, sums / seen, design):
            break
    return arms, gains
