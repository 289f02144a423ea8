"""A smooth stand-in for training: a Gaussian process for each rung of recorded learning curves."""

from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, stats

Array: TypeAlias = NDArray[np.float64]

DIMENSIONS = 6
# The logarithm of the error above this is fitted, which spreads out the good settings.
FLOOR = 0.07


def matern(these: Array, those: Array, lengths: Array) -> Array:
    distance = np.sqrt(5 * (((these[:, None] - those) / lengths) ** 2).sum(axis=2))
    return np.asarray((1 + distance + distance**2 / 3) * np.exp(-distance))


class Fit:
    """With the lengths and the noise that make the errors most likely."""

    def __init__(self, points: Array, errors: Array) -> None:
        self.points = points
        values = np.log(errors - FLOOR)
        self.mean = values.mean()
        values -= self.mean

        def covariance(logs: Array) -> Array:
            noise = np.exp(logs[-1]) * np.eye(len(points))
            return np.asarray(matern(points, points, np.exp(logs[:-1])) + noise)

        def surprise(logs: Array) -> float:
            root = np.linalg.cholesky(covariance(logs))
            squares = (np.linalg.solve(root, values) ** 2).sum()
            return float(len(points) / 2 * np.log(squares) + np.log(root.diagonal()).sum())

        bounds = [(-3, 3)] * DIMENSIONS + [(-8, 1)]
        logs = optimize.minimize(surprise, [0] * DIMENSIONS + [-3], bounds=bounds).x
        inverse = np.linalg.inv(covariance(logs))
        self.lengths, self.weights = np.exp(logs[:-1]), inverse @ values
        left_out = values - self.weights / inverse.diagonal()
        self.rank_correlation = stats.spearmanr(left_out, values)[0]

    def errors_at(self, points: Array) -> Array:
        values = self.mean + matern(points, self.points, self.lengths) @ self.weights
        return np.asarray(FLOOR + np.exp(values))


class Surrogate:
    def __init__(self, curves: Path) -> None:
        rows = np.loadtxt(curves)
        self.points, self.errors = rows[:, :DIMENSIONS], rows[:, DIMENSIONS:]
        self.fits = [Fit(self.points, errors) for errors in self.errors.T]

    def curve_at(self, point: list[float]) -> list[float]:
        return [float(fit.errors_at(np.array([point]))[0]) for fit in self.fits]

    def final_errors(self, thousands: int) -> Array:
        """Of random settings."""
        points = np.random.default_rng(0).random((thousands, 1000, DIMENSIONS))
        return np.concatenate([self.fits[-1].errors_at(some) for some in points])

    def quality(self) -> str:
        squares = ((self.points[:, None] - self.points) ** 2).sum(axis=2)
        np.fill_diagonal(squares, np.inf)
        finals = self.errors[:, -1]
        nearest = stats.spearmanr(finals[squares.argmin(axis=1)], finals)[0]
        return (
            "Rank correlation with the final errors of settings that are left out: "
            f"{self.fits[-1].rank_correlation:.2f}; of the nearest other setting, {nearest:.2f}"
        )

    def write(self, path: Path) -> None:
        numbers = [FLOOR, len(self.points), *self.points.flat]
        for fit in self.fits:
            numbers += [fit.mean, *fit.lengths, *fit.weights]
        path.write_text(" ".join(map(str, numbers)))
