"""The rules of docs/policies.md, from one experiment's history, sharing no code with the package.

Each takes a resolved design, the number of arms, the round, every arm pulled so far, and the
(arm, reward, probability) of each outcome that has arrived. Rewards are negated if lower is better.
"""

import math

import numpy as np
from scipy import optimize, special, stats


def by_arm(seen, count):
    return [np.array([x for arm, x, _ in seen if arm == k]) for k in range(count)]


def successes(design, rewards):
    return rewards.sum() + len(rewards) * design.lower_is_better


def divergence(family, m, u):
    if family == "bernoulli":
        return special.rel_entr(m, u) + special.rel_entr(1 - m, 1 - u)
    return special.kl_div(m, u) if family == "poisson" else m / u - 1 - math.log(m / u)


def kl_bound(family, m, level, sign):
    end = 1e-200 if sign < 0 else 1 - 1e-15 if family == "bernoulli" else 1e15
    if sign * (end - m) <= 0 or divergence(family, m, end) <= level:
        return end

    def excess(log_u):
        return divergence(family, m, math.exp(log_u)) - level

    return math.exp(optimize.brentq(excess, math.log(max(m, 1e-200)), math.log(end), xtol=1e-14))


def klucb(design, count, t, pulled, seen):
    sign, family = design.sign, design.policy.family
    return [
        sign * kl_bound(family, sign * x.mean(), math.log(t) / len(x), sign) if len(x) else np.inf
        for x in by_arm(seen, count)
    ]


def ucbv(design, count, t, pulled, seen):
    width, level = np.ptp(design.policy.bounds), math.log(t)
    return [
        x.mean() + math.sqrt(2 * x.var() * level / len(x)) + 3 * width * level / len(x)
        if len(x)
        else np.inf
        for x in by_arm(seen, count)
    ]


def sliding_window_ucb(design, count, t, pulled, seen):
    window, sd = design.policy.window, design.policy.sd
    return [
        x.mean() + sd * math.sqrt(2 * math.log(min(t, window)) / len(x)) if len(x) else np.inf
        for x in by_arm(seen[-window:], count)
    ]


def gittins_index(alpha, beta, discount, depth):
    """The rate at which retiring is as good as one more pull, by backward induction."""

    def advantage(rate):
        value = np.maximum((alpha + np.arange(depth + 1)) / (alpha + beta + depth) - rate, 0)
        value /= 1 - discount
        for n in range(depth - 1, -1, -1):
            p = (alpha + np.arange(n + 1)) / (alpha + beta + n)
            playing = p - rate + discount * (p * value[1:] + (1 - p) * value[:-1])
            value = np.maximum(playing, 0)
        return playing[0]

    return optimize.brentq(advantage, 0, 1, xtol=1e-7)


def gittins(design, count, t, pulled, seen):
    """The indices themselves are checked against `gittins_index`."""
    wins = [(int(successes(design, x)), len(x)) for x in by_arm(seen, count)]
    return [design.policy.index_after(s, n - s) for s, n in wins]


def _in_turn(design, count, pulled, left):
    turns = np.bincount(pulled, minlength=count) + np.arange(count) / count
    return [(0 if design.batches else -turns[k]) if k in left else -np.inf for k in range(count)]


def survivors_of_elimination(design, count, seen):
    left, n, s, policy = set(range(count)), np.zeros(count), np.zeros(count), design.policy
    for arm, x, _ in seen:
        n[arm], s[arm] = n[arm] + 1, s[arm] + x
        with np.errstate(all="ignore"):
            radius = policy.sd * np.sqrt(2 * np.log(4 * count * n**2 / policy.delta) / n)
            low, high = s / n - radius, s / n + radius
        left = {k for k in left if not any(high[k] < low[j] for j in left)}
    return left


def successive_elimination(design, count, t, pulled, seen):
    return _in_turn(design, count, pulled, survivors_of_elimination(design, count, seen))


def survivors_of_halving(design, count, seen):
    left, size, stages = set(range(count)), count, math.ceil(math.log2(count))
    for _ in range(stages):
        length = size * (design.horizon // (size * stages))
        if len(seen) < length:
            break
        means = {k: x.mean() for k, x in enumerate(by_arm(seen[:length], count)) if len(x)}
        means = {k: round(mean, 12) for k, mean in means.items() if k in left}
        seen, size = seen[length:], math.ceil(size / 2)
        left -= {k for k in means if sum(other > means[k] for other in means.values()) >= size}
    return left


def sequential_halving(design, count, t, pulled, seen):
    return _in_turn(design, count, pulled, survivors_of_halving(design, count, seen))


def exp3(design, count, t, pulled, seen):
    gamma, weights = design.policy.gamma, np.ones(count)
    low, high = sorted(design.sign * bound for bound in design.policy.bounds)
    for arm, x, probability in seen:
        scaled = min(max((x - low) / (high - low), 0), 1)
        weights[arm] *= math.exp(gamma * scaled / (count * probability))
    return (1 - gamma) * weights / weights.sum() + gamma / count


def play_the_winner(design, count, t, pulled, seen):
    urn, added = np.full(count, design.policy.initial), design.policy.added
    for arm, x, _ in seen:
        own = np.arange(count) == arm
        urn += added * (own if x + design.lower_is_better else ~own / (count - 1))
    return urn / urn.sum()


def doubly_adaptive_coin(design, count, t, pulled, seen):
    rewards = by_arm(seen, count)
    if design.policy.target == "neyman":
        sums = np.array([x.var() * len(x) if len(x) else 0 for x in rewards])
        terms = np.array([max(len(x) - 1, 0) for x in rewards])
    else:
        sums = np.array([successes(design, x) for x in rewards])
        terms = np.array(list(map(len, rewards)))
    target = np.sqrt((sums + (sums.sum() / terms.sum() if sums.sum() else 1)) / (terms + 1))
    shares = np.maximum(np.bincount(pulled, minlength=count), 1e-9)
    weights = target * (target / shares) ** design.policy.gamma
    return weights / weights.sum()


def permuted_blocks(design, count, t, pulled, seen):
    ratio = np.array(design.policy.ratio or [1] * count)
    block = np.rint(design.policy.size * ratio / ratio.sum())
    left = block - np.bincount(pulled, minlength=count)
    while left.max() <= 0:
        left += block
    return left.clip(0) / left.clip(0).sum()


def random_allocation(design, count, t, pulled, seen):
    return np.divide(design.policy.ratio, sum(design.policy.ratio))


def chances_of_best(design, count, seen):
    """On a fine grid and in logarithms, so that tiny chances keep their digits."""
    policy, rewards = design.policy, by_arm(seen, count)
    if policy.family == "bernoulli":
        wins, n = np.array([[successes(design, x), len(x)] for x in rewards]).T
        law, grid = stats.beta(1 + wins, 1 + n - wins), (np.arange(1500) + 0.5) / 1500
    else:
        means, n = np.array([[x.mean(), len(x)] for x in rewards]).T
        law = stats.norm(means, policy.sd / np.sqrt(n))
        grid = np.linspace(means.min() - 6 * policy.sd, means.max() + 6 * policy.sd, 1500)
    below = np.log(np.maximum(law.cdf(grid[:, None]), 1e-300))
    logs = special.logsumexp(law.logpdf(grid[:, None]) + below.sum(1, keepdims=True) - below, 0)
    chances = special.softmax(logs)
    return chances, np.array([np.delete(chances, k).sum() for k in range(count)])


def top_two_thompson(design, count, t, pulled, seen):
    (p, rest), beta = chances_of_best(design, count, seen), design.policy.beta
    return beta * p + (1 - beta) * p * [np.delete(p / rest, k).sum() for k in range(count)]


def exploration_sampling(design, count, t, pulled, seen):
    p, rest = chances_of_best(design, count, seen)
    return p * rest / (p * rest).sum()
