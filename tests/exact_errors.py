"""Error probabilities of the scheduled policies, summed exactly in float64."""

import itertools
import math

import numpy as np
from scipy import special, stats


def sum_law(probabilities, pulls):
    """The law of a sum of rewards on 0, 1, 2 and so on. Direct convolution keeps the tails."""
    law = np.ones(1)
    for _ in range(pulls):
        law = np.convolve(law, probabilities)
    return law


def chances_of_rank(own, rivals):
    """The probability that 0, 1, 2... of the rivals come out ahead, with ties broken at random."""
    nodes, weights = np.polynomial.legendre.leggauss(len(rivals) + 1)
    coin = (nodes[:, None] + 1) / 2
    counts = np.ones((1, len(coin), len(own)))
    for law in rivals:
        above = np.append(law[::-1].cumsum()[::-1][1:], 0) + coin * law
        below = np.append(0, law.cumsum()[:-1]) + (1 - coin) * law
        padded = np.pad(counts, ((1, 1), (0, 0), (0, 0)))
        counts = padded[1:] * below + padded[:-1] * above
    return counts @ own @ weights / 2


def uniform(rows, budget):
    """The best arm's probabilities come first."""
    best, *rivals = (sum_law(row, budget // len(rows)) for row in rows)
    return chances_of_rank(best, rivals)[1:].sum()


def halving_with_equal_rivals(best, rival, arms, budget):
    rounds, error = math.ceil(math.log2(arms)), 0.0
    while arms > 1:
        own, other = (sum_law(row, budget // (arms * rounds)) for row in (best, rival))
        error += (1 - error) * chances_of_rank(own, [other] * (arms - 1))[-(-arms // 2) :].sum()
        arms = -(-arms // 2)
    return error


def rejects_of_three(rows, budget):
    first, second = -(-(budget - 3) // 4), -(-3 * (budget - 3) // 8)
    early, late = ([sum_law(row, pulls) for row in rows] for pulls in (first, second - first))
    error = chances_of_rank(early[0], early[1:])[2]
    own, other = np.indices((len(early[0]),) * 2)
    for kept, dropped in itertools.permutations((1, 2)):
        least = np.minimum(own, other)
        below = np.append(0, early[dropped].cumsum())[least]
        both = early[0][own] * early[kept][other]
        both *= below + early[dropped][least] / np.where(own == other, 3, 2)
        catch_up = np.convolve(late[kept], late[0][::-1])
        catch_up = np.pad(catch_up, len(early[0]))
        at = own - other + len(catch_up) // 2
        error += (both * (catch_up[::-1].cumsum()[::-1][at] - catch_up[at] / 2)).sum()
    return error


def gaussian_uniform(means, sigmas, budget):
    spread = np.array(sigmas) / math.sqrt(budget // len(means))
    z = np.linspace(-38, 38, 400_001)
    below = special.log_ndtr((means[0] + spread[0] * z[:, None] - means[1:]) / spread[1:]).sum(1)
    return np.trapezoid(stats.norm.pdf(z) * -np.expm1(below), z)
