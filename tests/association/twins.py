"""Cohorts for tests, and the statistics written straight from their formulas."""

import numpy as np
import xarray as xr
from scipy import optimize, special, stats

import kinxr


def cohort_of(values, kind="probability", **columns):
    values = np.asarray(values)
    name, last = ("call_genotype", "ploidy")
    if kind != "calls":
        name, last, values = f"call_genotype_{kind}", "genotypes", values.astype(float)
    return xr.Dataset(
        {
            name: (("variants", "samples", last), values),
            "variant_id": ("variants", [f"v{v}" for v in range(values.shape[0])]),
            "sample_id": ("samples", [f"s{s}" for s in range(values.shape[1])]),
            **{name: ("samples", np.asarray(column)) for name, column in columns.items()},
        }
    )


def scan(cohort, trait="y", **options):
    return kinxr.associate(cohort, trait, **options).compute()


def blurred(random, copies, n_states=3, noise=0.5):
    """Posteriors, under a flat prior, from a noisy measurement of each number of copies."""
    seen = random.normal(copies, noise)
    return special.softmax(-((seen[..., None] - np.arange(n_states)) ** 2) / (2 * noise**2), -1)


def draw_trait(random, family, linear):
    if family == "normal":
        return random.normal(3 * linear + 10, 3)
    if family == "binary":
        return 1.0 * (random.random(len(linear)) < special.expit(linear))
    return random.poisson(np.exp(linear))


def study(seed, family="normal", n=200, n_variants=3, n_states=3, effect=0.4):
    """Uncertain posteriors, with an effect of the first variant and of the covariate x."""
    random = np.random.default_rng(seed)
    copies, x = random.integers(n_states, size=(n_variants, n)), random.normal(size=n)
    y = draw_trait(random, family, effect * (copies[0] - 1) + 0.3 * x)
    return cohort_of(blurred(random, copies, n_states), y=y, x=2 * x + 5)


def sample_logliks(parameters, family, y, x, weights, codes):
    """Parameters: the intercept, x's coefficient, one per row of codes, and σ if normal."""
    total = 0
    for state in range(weights.shape[1]):
        effect = np.dot(parameters[2 : 2 + len(codes)], codes[:, state])
        linear = parameters[0] + parameters[1] * x + effect
        if family == "normal":
            density = stats.norm.pdf(y, linear, abs(parameters[-1]))
        elif family == "binary":
            density = np.where(y == 1, special.expit(linear), special.expit(-linear))
        else:
            density = stats.poisson.pmf(y, np.exp(linear))
        total = total + weights[:, state] * density
    return np.log(total)


def slopes(function, point, step=1e-4):
    """Central differences."""
    moves = step * np.eye(len(point))
    return np.array([(function(point + d) - function(point - d)) / (2 * step) for d in moves])


def curvatures(function, point):
    return slopes(lambda moved: slopes(function, moved), point)


def slow_fit(family, y, x, weights, codes):
    """The estimates, their covariance and the maximum."""

    def loglik(parameters):
        return sample_logliks(parameters, family, y, x, weights, codes).sum()

    start = np.zeros(2 + len(codes))
    if family == "normal":
        start = np.r_[y.mean(), start[1:], y.std()]
    with np.errstate(all="ignore"):
        best = optimize.minimize(lambda point: -loglik(point), start).x
    best -= np.linalg.solve(curvatures(loglik, best), slopes(loglik, best))
    return best, np.linalg.inv(-curvatures(loglik, best)), loglik(best)


def slow_saddlepoint(score, cgf):
    """The two-sided tail of a score of unit variance, from its cumulant generating function."""
    total = 0
    for side in (abs(score), -abs(score)):
        found = optimize.minimize_scalar(
            lambda t, side=side: cgf(t) - t * side, bounds=(-60, 60), options={"xatol": 1e-10}
        )
        t, root = found.x, np.sqrt(-2 * found.fun)
        bend = (cgf(t + 1e-3) - 2 * cgf(t) + cgf(t - 1e-3)) / 1e-6
        if abs(t) < 59:
            total += stats.norm.sf(root + np.log(abs(t) * np.sqrt(bend) / root) / root)
    return total
