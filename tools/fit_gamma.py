"""Fits the polynomial in jaxbandits/kernels/gamma.py to SciPy's gamma quantiles.

    python tools/fit_gamma.py

With w = z / sqrt(shape), log(quantile / shape) is w plus a polynomial in w and 1 / shape. The fit
minimises the worst error as a fraction of what is allowed: 1e-3 on the CDF, and 10% on the tails.
"""

import numpy as np
from scipy import optimize, stats

# The powers of w that go with each power of 1 / shape.
POWERS = (range(2, 8), range(6), range(3))


def main() -> None:
    shapes = 1 / np.concatenate([np.linspace(1, 0.05, 40), np.geomspace(0.04, 1e-3, 8)]) ** 2
    shape, z = (grid.ravel() for grid in np.meshgrid(shapes, np.linspace(-5.45, 5.45, 110)))
    tail = stats.norm.cdf(-np.abs(z))
    quantile = np.where(z < 0, stats.gamma.ppf(tail, shape), stats.gamma.isf(tail, shape))
    allowed = np.minimum(1e-3, 0.1 * tail) / (quantile * stats.gamma.pdf(quantile, shape))
    w = z / np.sqrt(shape)
    terms = np.array([w**i / shape**j for j, powers in enumerate(POWERS) for i in powers]) / allowed
    target, ones = (np.log(quantile / shape) - w) / allowed, np.ones((len(z), 1))
    fit = optimize.linprog(
        np.append(np.zeros(len(terms)), 1),
        np.block([[terms.T, -ones], [-terms.T, -ones]]),
        np.concatenate([target, -target]),
        bounds=(None, None),
    )
    print(f"# The worst error is {fit.x[-1]:.1%} of what is allowed.")
    found = iter(fit.x)
    for j, powers in enumerate(POWERS):
        row = [0.0, 1.0] * (j == 0) + [float(f"{next(found):.7g}") for _ in powers]
        print(f"{tuple(row)},")


if __name__ == "__main__":
    main()
