"""The fixed-confidence questions by brute force: grids, in long doubles, and a linear program.

Nothing here uses a slope, a closed form or the package's own code.
"""

import itertools

import numpy as np
from scipy import optimize

REAL = np.longdouble
RANGES = {"gaussian": (-np.inf, np.inf), "bernoulli": (0, 1)}
# Shares of an interval, crowded towards both of its ends.
_TAIL = np.geomspace(1e-18, 0.02, 50, dtype=REAL)
_SHARES = np.concatenate([[0], _TAIL, np.linspace(0.03, 0.97, 48), 1 - _TAIL[::-1], [1]])


def _poisson(x, y, gap):
    logarithm = np.where(abs(gap) < x / 2, np.log1p(gap / x), np.log(y / x))
    return np.where(x > 0, gap - x * logarithm, y)


def divergence(family, x, y, sigma=1.0):
    x, y = np.asarray(x, REAL), np.asarray(y, REAL)
    with np.errstate(all="ignore"):
        if family == "gaussian":
            found = ((x - y) / sigma) ** 2 / 2
        elif family == "exponential":
            found = _poisson(y, x, x - y) / y
        else:
            found = _poisson(x, y, y - x)
            found = found + (_poisson(1 - x, 1 - y, x - y) if family == "bernoulli" else 0)
    return np.where(x == y, 0, np.where(np.isnan(found), np.inf, found))


def _least(function, low, high, valleys=1):
    """Where `function` is least on each interval. Grids lie along a new first axis."""
    low, high = np.broadcast_arrays(np.asarray(low, REAL), np.asarray(high, REAL))
    shape = (-1,) + (1,) * low.ndim
    grid = low + _SHARES.reshape(shape) * (high - low)
    values = function(grid)
    walls = np.pad(values, [(1, 1)] + [(0, 0)] * low.ndim, constant_values=np.inf)
    dips = np.where((values < walls[:-2]) & (values <= walls[2:]), values, np.inf)
    found = []
    for place in np.argsort(dips, axis=0)[:valleys]:
        own = grid
        for _ in range(6):
            left, right = (
                np.take_along_axis(own, np.clip(place + step, 0, len(own) - 1)[None], 0)
                for step in (-1, 1)
            )
            own = left + np.linspace(0, 1, 17).reshape(shape) * (right - left)
            place = function(own).argmin(axis=0)
        found.append(np.take_along_axis(own, place[None], 0)[0])
    found = np.array(found)
    return np.take_along_axis(found, function(found).argmin(axis=0)[None], 0)[0]


class Plain:
    def __init__(self, instance, question):
        self.family, self.question = instance["family"], question
        self.means = np.array(instance["means"], REAL)
        self.sigma = np.broadcast_to(instance.get("sigma", 1.0), self.means.shape)
        self.range = RANGES.get(self.family, (0, np.inf))

    def cost(self, weights, arm, moved):
        outside = (moved < self.range[0]) | (moved > self.range[1])
        away = divergence(self.family, self.means[arm], moved, self.sigma[arm])
        return np.where(outside, np.inf, weights[arm] * away)

    def meet(self, weights, rising, falling, lead=0.0):
        """The closest means with all of `rising` at least `lead` above all of `falling`."""
        means, up, down = self.means, max(lead, 0), max(-lead, 0)

        def moves(level):
            raised = [(arm, np.maximum(means[arm], level + up)) for arm in rising]
            return raised + [(arm, np.minimum(means[arm], level + down)) for arm in falling]

        ends = np.array([means[rising].min() - up, means[falling].max() - down])
        ends = np.clip(ends, self.range[0], self.range[1] - REAL(abs(lead)))
        level = _least(lambda x: sum(self.cost(weights, *move) for move in moves(x)), *ends, 4)
        return self.moved(moves(level))

    def profit(self, weights, rising, falling):
        means, valleys = self.means, 2 if self.family == "exponential" else 1
        gap = max(means[falling].sum() - means[rising].sum(), 0)

        def pair(arms, sign, total):
            """The two arms' cheapest way to move so far between them."""
            rooms = abs(self.range[sign > 0] - means[arms])

            def moves(first):
                parts = zip(arms, (first, total - first), strict=True)
                return [(a, np.clip(means[a] + sign * part, *self.range)) for a, part in parts]

            ends = np.maximum(total - rooms[1], 0), np.minimum(total, rooms[0])
            return moves(_least(lambda x: price(moves(x)), *ends, valleys if sign > 0 else 1))

        def price(moves):
            return sum(self.cost(weights, *move) for move in moves)

        def both(rise):
            return pair(rising, 1, rise) + pair(falling, -1, gap - rise)

        low = max(gap - (means[falling] - self.range[0]).sum(), 0)
        high = min(gap, (self.range[1] - means[rising]).sum())
        return self.moved(both(_least(lambda x: price(both(x)), low, high, 2 * valleys - 1)))

    def moved(self, moves):
        point = self.means.copy()
        for arm, to in moves:
            point[arm] = to
        return point

    def points(self, weights, named=None):
        """The closest means for each way of being wrong. `named` is epsilon_best's answer."""
        means, question, name = self.means, self.question, self.question["name"]
        arms, epsilon = list(range(len(means))), question.get("epsilon", 0.0)
        order, groups = np.argsort(-means, kind="stable").tolist(), question.get("groups")

        def meet(rising, falling, lead=0.0):
            return self.meet(weights, rising, falling, lead)

        def rest(arm):
            return [other for other in arms if other != arm]

        if name in ("best_arm", "epsilon_best"):
            named = order[0] if named is None else named
            return [meet([arm], [named], epsilon) for arm in rest(named)]
        if name == "top_m":
            pairs = itertools.product(order[question["m"] :], order[: question["m"]])
            return [meet([low], [high]) for low, high in pairs]
        if name == "better_than_control":
            pairs = ([arm, question["control"]] for arm in rest(question["control"]))
            return [meet(*([arm] for arm in sorted(pair, key=means.item))) for pair in pairs]
        if name == "above_threshold":
            return [self.moved([(arm, question["threshold"])]) for arm in arms]
        if name == "near_optimal":
            good = [arm for arm in arms if means[arm] >= means.max() - epsilon]
            behind = [meet([other], [arm], epsilon) for arm in good for other in rest(arm)]
            return behind + [meet([arm], rest(arm), -epsilon) for arm in arms if arm not in good]
        score = {"winning_side": max, "robust_best": min}.get(name, lambda two: two[0] - two[1])
        *losers, winner = sorted(groups, key=lambda group: score(means[group]))
        if name == "winning_side":
            return [meet([arm], winner) for group in losers for arm in group]
        if name == "robust_best":
            return [meet(group, [arm]) for group in losers for arm in winner]
        return [self.profit(weights, [a, winner[1]], [winner[0], b]) for a, b in losers]

    def divergences(self, weights, named=None):
        points = np.array(self.points(weights, named))
        return divergence(self.family, self.means, points, self.sigma).astype(float)

    def statistic(self, weights, named=None):
        return (self.divergences(weights, named) @ weights).min()

    def answers(self):
        if self.question["name"] != "epsilon_best":
            return [None]
        return np.flatnonzero(self.means > self.means.max() - self.question["epsilon"]).tolist()

    def time(self, weights, gap=1e-4):
        """A bracket around T*, by cutting planes from `weights`."""
        return np.min([self._time(weights, named, gap) for named in self.answers()], axis=0)

    def _time(self, weights, named, gap):
        planes, least, most, best = np.empty((0, len(weights))), 0, np.inf, weights
        for _ in range(60):
            cuts = self.divergences(weights, named)
            planes = np.vstack([planes, cuts])
            if (time := weights.sum() / (cuts @ weights).min()) < most:
                most, best = time, weights / weights.sum()
            scale = np.maximum(best, 1 / planes.max(axis=0).clip(1 / most) / most)
            found = optimize.linprog(scale, -planes * scale * most, -np.ones(len(planes)))
            if not found.success:
                break
            mixture = np.maximum(-found.ineqlin.marginals, 0)
            least = max(least, mixture.sum() / (mixture @ planes).max())
            if least >= most * (1 - gap):
                break
            weights = found.x.clip(0) * scale / (found.x @ scale) + best
        return least, most
