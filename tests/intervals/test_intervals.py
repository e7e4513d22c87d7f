"""The interval for a mean, against exact distributions."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from scipy import stats

from steersman.core.estimates import Estimate
from steersman.core.intervals import ENOUGH, Sample, sequential_tail


def of_clicks(n, clicks):
    p = clicks / n
    return Sample(
        n, p, p * (1 - p), p * (1 - p) * (1 - 2 * p), 0, 1, n - clicks, clicks, n - clicks
    )


@pytest.mark.parametrize("n", [1, 10, 300, 100_000])
@pytest.mark.parametrize("tail", [0.025, 1e-4])
def test_for_clicks_it_holds_clopper_and_pearsons_and_comes_to_it(n, tail):
    clicks = np.unique(np.geomspace(1, n, 30).astype(int))[:-1]
    low, high = of_clicks(n, clicks).interval((0, 1), tail)
    least = stats.beta.ppf(tail, clicks, n - clicks + 1)
    most = stats.beta.isf(tail, clicks + 1, n - clicks)
    assert (low <= least * (1 + 1e-4)).all()
    assert (high >= most * (1 - 1e-4)).all()
    ample = np.minimum(clicks, n - clicks) > 100
    assert (high - low)[ample] == pytest.approx((most - least)[ample], rel=0.03)


@pytest.mark.parametrize("p", [0.002, 0.04, 0.5, 0.9])
def test_a_sequence_holds_at_every_look_together(p):
    """The exact probability that any of 3,000 looks misses, where one look alone would miss 5%."""

    def missed(tail_of, looks=3000):
        inside = np.ones(1)
        steps = np.arange(1, looks + 1)[:, None]
        near = (np.rint(steps * p) + np.arange(-110, 111)).clip(0, steps)
        sample = of_clicks(steps, near)
        low, high = sample.interval((0, 1), tail_of(sample.informative))
        for counts, covers in zip(near.astype(int), (low <= p) & (p <= high), strict=True):
            inside = np.convolve(inside, [1 - p, p])
            inside[: counts[covers].min()] = inside[counts[covers].max() + 1 :] = 0
        return 1 - inside.sum()

    assert missed(sequential_tail, 1500) < 0.05
    assert p != 0.5 or missed(lambda _: 0.025, 300) > 0.25


def test_a_sequence_is_within_twice_the_normal_width():
    assert (stats.norm.isf(sequential_tail(np.geomspace(100, 1e7, 50))) < 2 * 1.96).all()


@pytest.mark.parametrize("sign", [1, -1])
def test_a_side_is_open_until_enough_rewards_differ(sign):
    def ends(others):
        amounts = sign * np.append(np.zeros(1000), 5 + np.arange(others))
        return np.isfinite(Sample.of(amounts).interval())[::sign].tolist()

    assert [ends(0), ends(ENOUGH - 1), ends(ENOUGH)] == [[False] * 2, [True, False], [True] * 2]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    some.lists(some.integers(-50, 50), min_size=2, max_size=60), some.sampled_from([-3, 1e-6, 1e9])
)
def test_it_holds_the_mean_and_follows_the_units(values, factor):
    plain, scaled = (Estimate.of_mean(np.array(values, float) * x) for x in (1, factor))
    assert plain.low <= plain.value <= plain.high
    expected = sorted([plain.low * factor, plain.high * factor])
    assert [scaled.low, scaled.high] == pytest.approx(expected, rel=1e-5, abs=1e-5 * abs(factor))


@pytest.mark.parametrize(
    ("ends", "text"),
    [
        ((0.8, 1.25), "1.00 ± 0.25"),
        ((0.8, 3.0), "1.00 (0.80 to 3.00)"),
        ((0.8, math.inf), "1.00 (0.80 to inf)"),
    ],
)
def test_a_lopsided_interval_shows_its_ends(ends, text):
    assert str(Estimate(1.0, *ends, 0.1)) == text
