"""Each further policy as a plain Numba loop, and as NumPy across replications.

A rule is `pick(rng, t, n, s, w)`, and perhaps `learn(t, arm, x, n, s, w, ring)`. The rows of `w`
are its own state. Settings are those of `POLICIES` in test_policies.py.
"""

import math

import numba
import numpy as np
from scipy import special

from rmab_fast.model.policies.gittins import _table

K, T = 5, 1000
WINDOW, DISCOUNT, GAMMA, DELTA = 200, 0.99, 0.1, 0.05
QUOTA = np.array([4.0, 2, 2, 1, 1])
STAGE_ENDS, KEPT = (330, 663, 995), (3, 2, 1)
NODES = np.linspace(-5, 5, 41)  # about as accurate as our integration when the arms' sds are alike
GITTINS = _table(DISCOUNT, 1.0, 1.0)[0]  # neither side is charged for building it
inline = numba.njit(inline="always", error_model="numpy")


@inline
def draw(rng, weights):
    total = 0.0
    for k in range(K):
        total += weights[k]
    u, arm = rng.random() * total, 0
    for k in range(K - 1):
        u -= weights[k]
        arm += u >= 0
    return arm


def highest(score):
    @inline
    def pick(rng, t, n, s, w):
        best, arm, ties, level = -np.inf, 0, 1, math.log(t)
        for k in range(K):
            value = score(rng, level, k, n, s, w)
            if value > best:
                best, arm, ties = value, k, 1
            elif value == best:
                ties += 1
                arm = k if rng.random() * ties < 1 else arm
        return arm

    return pick


@inline
def nothing(t, arm, x, n, s, w, ring):
    pass


@inline
def kl_ucb(rng, level, k, n, s, w):
    """Newton's method from Pinsker's bound, to 1e-6."""
    m, d = s[k] / n[k], level / n[k]
    if m == 0 or m == 1:
        return 1.0 if m else 1 - math.exp(-d)
    target = d - m * math.log(m) - (1 - m) * math.log(1 - m)
    u = min(m + math.sqrt(d / 2), 1 - math.exp(-target / (1 - m)), 1 - 1e-12)
    for _ in range(20):
        step = (-m * math.log(u) - (1 - m) * math.log(1 - u) - target) * u * (1 - u) / (u - m)
        u -= step
        if step < 1e-6:
            break
    return u


@inline
def ucbv(rng, level, k, n, s, w):
    m, d = s[k] / n[k], level / n[k]
    return m + math.sqrt(2 * m * (1 - m) * d) + 3 * d


@inline
def window_ucb(rng, level, k, n, s, w):
    level = min(level, math.log(WINDOW))
    return w[1, k] / w[0, k] + math.sqrt(2 * level / w[0, k]) if w[0, k] else np.inf


@inline
def slide(t, arm, x, n, s, w, ring):
    slot = t % WINDOW
    if t > WINDOW:
        w[0, int(ring[0, slot])] -= 1
        w[1, int(ring[0, slot])] -= ring[1, slot]
    ring[0, slot], ring[1, slot] = arm, x
    w[0, arm] += 1
    w[1, arm] += x


@inline
def gittins(rng, level, k, n, s, w):
    return GITTINS[int(n[k]), int(s[k])]


@inline
def student(rng, level, k, n, s, w):
    if n[k] < 2:
        return np.inf
    m = s[k] / n[k]
    return m + math.sqrt(max(w[0, k] / n[k] - m * m, 0) / (n[k] - 1)) * rng.standard_t(n[k] - 1)


@inline
def add_square(t, arm, x, n, s, w, ring):
    w[0, arm] += x * x


@inline
def discounted(rng, level, k, n, s, w):
    return rng.beta(1 + w[1, k], 1 + w[0, k] - w[1, k])


@inline
def forget(t, arm, x, n, s, w, ring):
    for k in range(K):
        w[0, k] *= DISCOUNT
        w[1, k] *= DISCOUNT
    w[0, arm] += 1
    w[1, arm] += x


@inline
def exp3(rng, t, n, s, w):
    """Row 0 holds each weight less one, which cannot overflow at this horizon."""
    total = K
    for k in range(K):
        total += w[0, k]
    for k in range(K):
        w[1, k] = (1 - GAMMA) * (1 + w[0, k]) / total + GAMMA / K
    return draw(rng, w[1])


@inline
def reweigh(t, arm, x, n, s, w, ring):
    if x:
        w[0, arm] = (1 + w[0, arm]) * math.exp(GAMMA / (K * (w[1, arm] if t > K else 1))) - 1


@inline
def in_turn(rng, t, n, s, w):
    arm, fewest = 0, np.inf
    for k in range(K):
        if not w[0, k] and n[k] < fewest:
            arm, fewest = k, n[k]
    return arm


@inline
def eliminate(t, arm, x, n, s, w, ring):
    radius = 0.5 * math.sqrt(2 * math.log(4 * K * n[arm] ** 2 / DELTA) / n[arm])
    w[1, arm], w[2, arm], bar = s[arm] / n[arm] - radius, s[arm] / n[arm] + radius, -np.inf
    for k in range(K):
        bar = bar if w[0, k] else max(bar, w[1, k])
    for k in range(K if t > K else 0):
        w[0, k] = 1 if w[2, k] < bar else w[0, k]


@inline
def halve(t, arm, x, n, s, w, ring):
    w[1, arm] += 1
    w[2, arm] += x
    for stage in range(3):
        if t == STAGE_ENDS[stage]:
            means = np.where(w[0] > 0, -np.inf, w[2] / w[1])
            w[0], w[1:] = means < np.sort(means)[-KEPT[stage]], 0


@inline
def urn(rng, t, n, s, w):
    failures = t - 1 - s.sum()
    for k in range(K):
        w[0, k] = 1 + s[k] + (failures - n[k] + s[k]) / (K - 1)
    return draw(rng, w[0])


@inline
def coin(rng, t, n, s, w):
    sums = 0.0
    for k in range(K):
        w[0, k] = s[k] - s[k] ** 2 / n[k]
        sums += w[0, k]
    pooled = sums / (t - 1 - K) if sums > 0 else 1.0
    for k in range(K):
        w[0, k] = math.sqrt((w[0, k] + pooled) / n[k]) ** 3 / n[k] ** 2
    return draw(rng, w[0])


@inline
def blocks(rng, t, n, s, w):
    for k in range(K):
        w[0, k] = QUOTA[k] * ((t - 1) // 10 + 1) - n[k]
    return draw(rng, w[0])


@inline
def by_ratio(rng, t, n, s, w):
    return draw(rng, QUOTA)


@inline
def chances_of_best(n, s, w):
    """The trapezium rule on one grid, about the leader. Row 0 gets the chances."""
    leader = np.argmax(s / n)
    w[0] = 1e-300
    for node in NODES:
        y, product = s[leader] / n[leader] + node / math.sqrt(n.min()) * 0.7, 1.0
        for k in range(K):
            z = (y - s[k] / n[k]) * math.sqrt(n[k])
            below = max(0.5 * math.erfc(-z / math.sqrt(2)), 1e-60)
            w[1, k], product = math.sqrt(n[k]) * math.exp(-z * z / 2) / below, product * below
        for k in range(K):
            w[0, k] += product * w[1, k]
    w[0] /= w[0].sum()


@inline
def top_two(rng, t, n, s, w):
    chances_of_best(n, s, w)
    first = draw(rng, w[0])
    w[0, first] = 0
    return first if rng.random() < 0.5 else draw(rng, w[0])


@inline
def exploration(rng, t, n, s, w):
    chances_of_best(n, s, w)
    for k in range(K):
        w[1, k] = w[0, k] * (w[0, :k].sum() + w[0, k + 1 :].sum())
    return draw(rng, w[1])


LOOPS = {
    "top_two_thompson": (top_two, nothing),
    "exploration_sampling": (exploration, nothing),
    "kl_ucb": (highest(kl_ucb), nothing),
    "ucbv": (highest(ucbv), nothing),
    "exp3": (exp3, reweigh),
    "sliding_window_ucb": (highest(window_ucb), slide),
    "successive_elimination": (in_turn, eliminate),
    "sequential_halving": (in_turn, halve),
    "gittins": (highest(gittins), nothing),
    "play_the_winner": (urn, nothing),
    "doubly_adaptive_coin": (coin, nothing),
    "permuted_blocks": (blocks, nothing),
    "ratio": (by_ratio, nothing),
    "unknown_sd": (highest(student), add_square),
    "discount": (highest(discounted), forget),
}


def plain_loop(name, gaussian):
    """`play(rng, means, replications)` gives the pulls, the sums and the sums of squares."""
    pick, learn = LOOPS[name]

    @numba.njit(error_model="numpy")
    def play(rng, means, replications):
        out, ring = np.zeros((3, replications, K)), np.zeros((2, WINDOW))
        for r in range(replications):
            n, s, squares, w = out[0, r], out[1, r], out[2, r], np.zeros((3, K))
            for t in range(1, T + 1):
                arm = t - 1 if t <= K else pick(rng, t, n, s, w)
                mean = means[arm]
                x = mean + rng.standard_normal() if gaussian else 1.0 * (rng.random() < mean)
                n[arm] += 1
                s[arm] += x
                squares[arm] += x * x
                learn(t, arm, x, n, s, w, ring)
        return out

    return play


def _drawn(rng, weights):
    sums = weights.cumsum(axis=1)
    return (sums[:, :-1] <= rng.random((len(sums), 1)) * sums[:, -1:]).sum(axis=1)


def _chances_of_best(n, s):
    centre, step = (s / n).max(axis=1), 0.7 / np.sqrt(n.min(axis=1))
    z = ((centre + NODES[:, None] * step)[..., None] - s / n) * np.sqrt(n)
    below = np.maximum(special.ndtr(z), 1e-60)
    p = (np.exp(-z * z / 2) / below * below.prod(axis=2, keepdims=True)).sum(0) * np.sqrt(n)
    return p / p.sum(axis=1, keepdims=True) + 1e-300


def _scores(name, rng, t, n, s, squares, w):
    m, d = s / n, math.log(t) / n
    if name == "kl_ucb":
        m = m.clip(1e-9, 1 - 1e-9)
        target = d - m * np.log(m) - (1 - m) * np.log(1 - m)
        u = np.minimum(m + np.sqrt(d / 2), 1 - np.exp(-target / (1 - m))).clip(None, 1 - 1e-12)
        for _ in range(4):
            step = (-m * np.log(u) - (1 - m) * np.log(1 - u) - target) * u * (1 - u) / (u - m)
            u -= step.clip(0)
        return u
    if name == "ucbv":
        return m + np.sqrt(2 * m * (1 - m) * d) + 3 * d
    if name == "sliding_window_ucb":
        width = math.sqrt(2 * math.log(min(t, WINDOW)))
        return np.where(w[0] > 0, w[1] / w[0] + width / np.sqrt(w[0]), np.inf)
    if name == "gittins":
        return GITTINS[n.astype(int), s.astype(int)]
    if name == "unknown_sd":
        df = np.maximum(n - 1, 1)
        return np.where(n > 1, m + np.sqrt((squares / n - m * m) / df) * rng.standard_t(df), np.inf)
    return rng.beta(1 + w[1], 1 + w[0] - w[1])


def _picks(name, rng, t, n, s, squares, w):
    if name in ("top_two_thompson", "exploration_sampling"):
        p = _chances_of_best(n, s)
        if name == "exploration_sampling":
            return _drawn(rng, p * (p @ (1 - np.eye(K))))
        first = _drawn(rng, p)
        p[np.arange(len(p)), first] = 0
        return np.where(rng.random(len(p)) < 0.5, first, _drawn(rng, p))
    if name == "exp3":
        w[1] = (1 - GAMMA) * (1 + w[0]) / (K + w[0].sum(axis=1, keepdims=True)) + GAMMA / K
        return _drawn(rng, w[1])
    if name in ("successive_elimination", "sequential_halving"):
        return (n + T * w[0]).argmin(axis=1)
    if name == "play_the_winner":
        return _drawn(rng, 1 + s + (t - 1 - s.sum(axis=1, keepdims=True) - n + s) / (K - 1))
    if name == "doubly_adaptive_coin":
        scatter = s - s * s / n
        sums = scatter.sum(axis=1, keepdims=True)
        square = (scatter + np.where(sums > 0, sums / max(t - 1 - K, 1), 1)) / n
        return _drawn(rng, square * np.sqrt(square) / (n * n))
    if name == "permuted_blocks":
        return _drawn(rng, QUOTA * ((t - 1) // 10 + 1) - n)
    if name == "ratio":
        return np.searchsorted(QUOTA.cumsum(), 10 * rng.random(len(n)), side="right")
    return (_scores(name, rng, t, n, s, squares, w) + 1e-13 * rng.random(n.shape)).argmax(axis=1)


@np.errstate(all="ignore")
def vectorised(name, gaussian, rng, means, replications):
    out, w = np.zeros((2, 3, replications, K))
    (n, s, squares), rows, past = out, np.arange(replications), []
    for t in range(1, T + 1):
        arm = np.full(replications, t - 1) if t <= K else _picks(name, rng, t, n, s, squares, w)
        x = rng.normal(means[arm]) if gaussian else 1.0 * (rng.random(replications) < means[arm])
        at = rows * K + arm
        n.ravel()[at] += 1
        s.ravel()[at] += x
        squares.ravel()[at] += x * x
        first, second, third = w.reshape(3, -1)
        if name in ("discount", "sliding_window_ucb"):
            w *= DISCOUNT if name == "discount" else 1
            first[at] += 1
            second[at] += x
            past.append((at, x))
            if name == "sliding_window_ucb" and t > WINDOW:
                at, x = past[-WINDOW - 1]
                first[at] -= 1
                second[at] -= x
        elif name == "exp3":
            first[at] = (1 + first[at]) * np.exp(GAMMA * x / (K * (second[at] if t > K else 1))) - 1
        elif name == "successive_elimination":
            count = n.ravel()[at]
            radius = 0.5 * np.sqrt(2 * np.log(4 * K * count**2 / DELTA) / count)
            second[at], third[at] = s.ravel()[at] / count + [-radius, radius]
            if t > K:
                w[0][w[2] < (w[1] - 9 * w[0]).max(axis=1, keepdims=True)] = 1
        elif name == "sequential_halving":
            second[at] += 1
            third[at] += x
            if t in STAGE_ENDS:
                stage = np.where(w[0] > 0, -np.inf, w[2] / w[1])
                w[0], w[1:] = stage < np.sort(stage)[:, [-KEPT[STAGE_ENDS.index(t)]]], 0
    return out
