"""A seeded slice of the coverage benchmark."""

import measure
import numpy as np
import pytest
from scipy import stats


def faults(row):
    """Of a row that just meets its limit, one slice in 1,000 would have too many misses."""
    found = measure.summarised([row.trial(seed) for seed in range(row.quick)])
    misses = round((1 - found.coverage) * row.quick)
    too_many = misses > stats.binom(row.quick, 1 - row.least).isf(0.001)
    return [f"{misses} misses"] * bool(too_many) + ["too wide"] * bool(found.width > row.widest)


@pytest.mark.parametrize("row", measure.all_rows(), ids=lambda row: row.name)
def test_an_interval_covers_and_is_not_too_wide(row):
    assert faults(row) == []


@pytest.mark.parametrize(("half", "expected"), [(1, 1), (2, 0), (3, 1)])
def test_a_wrong_width_is_noticed(half, expected):
    def trial(seed):
        mean = np.random.default_rng(seed).normal()
        return measure.judged(mean - half, mean + half, 0.0, se=1.0)

    assert len(faults(measure.Row("normal", "", trial, widest=1.3))) == expected
