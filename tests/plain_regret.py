"""Each policy in a few lines of float64 NumPy, from its paper's formula.

A rule takes the history of one step, with the runs on axis 0 and the arms on axis 1, and returns
a score for each arm.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

RNG = np.random.default_rng(0)


@dataclass
class History:
    arms: np.ndarray
    rewards: np.ndarray
    size: int
    horizon: int
    family: str
    sigma: np.ndarray

    def __post_init__(self):
        self.t = self.arms.shape[1]
        self.mine = self.arms[:, None] == np.arange(self.size)[:, None]
        self.n, self.total = self.mine.sum(axis=2), self.add(self.rewards)
        self.mean = self.total / np.maximum(self.n, 1)
        self.best = self.mean.max(axis=1, keepdims=True)

    def add(self, values):
        return (self.mine * values[:, None]).sum(axis=2)

    @property
    def variance(self):
        return np.maximum(self.add(self.rewards**2) / self.n - self.mean**2, 0)

    @property
    def scale(self):
        poisson = np.sqrt(np.maximum(np.where(self.best == 0, 1 / (self.t + 1), self.best), 0))
        return {"gaussian": self.sigma, "poisson": poisson, "exponential": self.best}.get(
            self.family, 1
        )

    def divergence(self, y):
        x = self.mean
        if self.family == "gaussian":
            return (x - y) ** 2 / (2 * self.sigma**2)
        if self.family == "exponential":
            return x / y - 1 - np.log(x / y)
        if self.family == "poisson":
            return special.kl_div(x, y)
        return special.rel_entr(x, y) + special.rel_entr(1 - x, 1 - y)

    def k_inf(self, y):
        """By brute force over the dual variable, for rewards of 0, 1/2 and 1."""
        if self.family != "finite":
            return self.divergence(y)
        y, tilts = np.minimum(y, 1 - 1e-12), np.linspace(0, 1 - 1e-12, 301)[:, None, None]
        terms = (
            self.add(self.rewards == x) * np.log1p(-tilts * (x - y) / (1 - y)) for x in (0, 0.5, 1)
        )
        return sum(terms).max(axis=0) / self.n

    def upper(self, distance, level):
        low, high = self.mean, 1.0 if self.family in ("bernoulli", "finite") else 1e5
        for _ in range(16 if self.family == "finite" else 45):
            middle = (low + high) / 2
            inside = distance(middle) <= level
            low, high = np.where(inside, middle, low), np.where(inside, high, middle)
        return low

    def minimax(self, pulls):
        return np.log(np.maximum(pulls / (self.size * self.n), 1)) / self.n

    @property
    def posterior(self):
        if self.family == "gaussian":
            return stats.norm(self.mean, self.sigma / np.sqrt(self.n))
        if self.family == "poisson":
            return stats.gamma(self.total + 1, scale=1 / self.n)
        if self.family == "exponential":
            return stats.invgamma(self.n, scale=self.total)
        return stats.beta(1 + self.total, 1 + self.n - self.total)


def switch(h, pulls):
    level = h.minimax(pulls)
    return np.where(
        h.n <= (pulls / h.size) ** 0.2, h.upper(h.k_inf, level), h.mean + np.sqrt(level / 2)
    )


def commit(h, rounds=12):
    if h.t < rounds * h.size:
        return np.broadcast_to(np.arange(h.size) == h.t % h.size, h.n.shape) * 1.0
    return h.add(h.rewards * (np.arange(h.t) < rounds * h.size))


def ucb_tuned(h):
    level = np.log(h.t) / h.n
    return h.mean + np.sqrt(level * np.minimum(0.25, h.variance + np.sqrt(2 * level)))


def moss(h, pulls):
    width = 1 if h.family in ("bernoulli", "finite") else 2 * h.scale
    return h.mean + width * np.sqrt(h.minimax(pulls))


INDICES = {
    "uniform": lambda h: commit(h, h.horizon),
    "greedy": lambda h: h.mean,
    "explore_then_commit": commit,  # (120 / 3)^(2/3) is 11.7
    "ucb": lambda h: h.mean + h.scale * np.sqrt(2 * np.log(h.t) / h.n),
    "ucb_v": lambda h: (
        h.mean + np.sqrt(2.4 * h.variance * np.log(h.t) / h.n) + 3.6 * np.log(h.t) / h.n
    ),
    "ucb_tuned": ucb_tuned,
    "moss": lambda h: moss(h, h.horizon),
    "moss anytime": lambda h: moss(h, h.t),
    "kl_ucb": lambda h: h.upper(h.divergence, np.log(h.t) / h.n),
    "empirical_kl_ucb": lambda h: h.upper(h.k_inf, np.log(h.t) / h.n),
    "kl_ucb_switch": lambda h: switch(h, h.horizon),
    "kl_ucb_switch anytime": lambda h: switch(h, h.t),
    "imed": lambda h: -h.n * np.where(h.mean < h.best, h.k_inf(h.best), 0) - np.log(h.n),
    "bayes_ucb": lambda h: h.posterior.isf(1 / (h.t + 1)),
}


def by_chance(probability):
    return np.log(probability) + RNG.gumbel(size=probability.shape)


def nonparametric_thompson(h):
    weights, extra = RNG.exponential(size=h.rewards.shape), RNG.exponential(size=h.n.shape)
    return (h.add(weights * h.rewards) + extra) / (h.add(weights) + extra)


def importance_weighted(h, chances, gain):
    """Replays the history through `chances(totals, t)`, and draws from where that ends."""
    totals, runs = np.zeros(h.n.shape), np.arange(len(h.n))
    for t, (arm, reward) in enumerate(zip(h.arms.T, h.rewards.T, strict=True)):
        totals[runs, arm] += gain(reward) / chances(totals, t + 1)[runs, arm]
    return by_chance(chances(totals, h.t + 1))


def exp3(h):
    gamma = np.sqrt(h.size * np.log(h.size) / ((np.e - 1) * h.horizon))

    def chances(totals, _):
        return (1 - gamma) * special.softmax(gamma * totals / h.size, axis=1) + gamma / h.size

    return importance_weighted(h, chances, lambda reward: reward)


def tsallis_inf(h):
    def chances(losses, t):
        losses = losses - losses.min(axis=1, keepdims=True)
        low, high = np.sqrt(t), np.sqrt(t * h.size)
        for _ in range(14):
            middle = (low + high) / 2
            over = (t / (losses + middle) ** 2).sum(axis=1, keepdims=True) > 1
            low, high = np.where(over, middle, low), np.where(over, high, middle)
        return t / (losses + low) ** 2

    return importance_weighted(h, chances, lambda reward: 1 - reward)


DRAWS = {
    "epsilon_greedy": lambda h: np.where(RNG.random((len(h.n), 1)) < 0.1, 0, h.mean),
    "softmax": lambda h: (
        h.mean / (0.1 * np.max(h.scale * np.ones(h.n.shape), axis=1, keepdims=True))
        + RNG.gumbel(size=h.n.shape)
    ),
    "thompson": lambda h: h.posterior.rvs(random_state=RNG),
    "nonparametric_thompson": nonparametric_thompson,
    "exp3": exp3,
    "tsallis_inf": tsallis_inf,
}
