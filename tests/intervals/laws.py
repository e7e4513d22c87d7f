"""Distributions of rewards, with their exact means and deviations."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Law(NamedTuple):
    draw: Callable[[np.random.Generator, int], np.ndarray]
    mean: float
    deviation: float


def constant(amount, chance, otherwise=0.0):
    def draw(rng, size):
        return np.where(rng.random(size) < chance, float(amount), otherwise)

    gap = amount - otherwise
    return Law(draw, otherwise + chance * gap, abs(gap) * math.sqrt(chance * (1 - chance)))


def clicks(rate):
    return constant(1, rate)


def revenue(sigma, buyers=0.02):
    """A lognormal(3, σ) basket for a few visitors."""

    def draw(rng, size):
        bought, paid = rng.random(size) < buyers, np.zeros(size)
        paid[bought] = rng.lognormal(3, sigma, bought.sum())
        return paid

    mean = buyers * math.exp(3 + sigma**2 / 2)
    return Law(draw, mean, math.sqrt(buyers * math.exp(6 + 2 * sigma**2) - mean**2))


def pareto(alpha, buyers=1.0):
    """Its variance is infinite."""

    def draw(rng, size):
        return (1 + rng.pareto(alpha, size)) * (rng.random(size) < buyers)

    return Law(draw, buyers * alpha / (alpha - 1), math.nan)


def tiers(prices, chances):
    mean = np.dot(prices, chances)
    deviation = math.sqrt(np.dot(np.square(prices), chances) - mean**2)
    return Law(
        lambda rng, size: rng.choice(np.array(prices, float), size, p=chances), mean, deviation
    )


TIERS = tiers([0, 10, 200], [0.95, 0.048, 0.002])
CLICKS = clicks(0.04)
GAUSSIAN = Law(lambda rng, size: rng.normal(5, 2, size), 5.0, 2.0)
REVENUE = {sigma: revenue(sigma) for sigma in (1, 1.5)}
H1 = [constant(20, 0.02), constant(50, 0.01), constant(200, 0.004)]
