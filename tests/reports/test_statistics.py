import itertools

import numpy as np
import pytest

from rltrain.measures.intervals import mean_interval
from rltrain.reports import statistics
from rltrain.reports.plots import curve


def arrays(*rows):
    return [np.array(row, float) for row in rows]


def test_the_mean_interval_is_students():
    # The spread is 2, and t at 97.5% with 2 degrees of freedom is 4.3027.
    assert mean_interval([8, 10, 12]) == pytest.approx((10 - 4.9683, 10 + 4.9683), abs=1e-4)
    assert mean_interval([8]) is None


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    assert statistics.interquartile_mean(arrays([1000, 1, 2, 3], [4, 11, 12, -500])).value == 5
    assert statistics.interquartile_mean(arrays([1, 3])) == (2, None, None)


def test_the_interval_matches_listing_every_resample():
    scores = [0, 1, 5]
    means = sorted(np.mean(resample) for resample in itertools.product(scores, repeat=3))
    assert statistics.interquartile_mean(arrays(scores)) == (2, means[0], means[-1])  # Each end has chance 1/27.


def test_resampling_keeps_to_each_stratum():
    assert statistics.interquartile_mean(arrays([0] * 4, [10] * 4)) == (5, 5, 5)


def test_the_probability_of_improvement_counts_pairs_and_averages_envs():
    # On the first env, 3 of 6 pairs are wins and one is a tie. On the second, all are wins.
    first, second = arrays([1, 2, 5], [900]), arrays([2, 1.5], [1, 2])
    assert statistics.probability_of_improvement(first, second).value == pytest.approx((3.5 / 6 + 1) / 2)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([7, 8, 9], [1, 2, 3], "too few seeds to tell"),
        ([6, 7, 8, 9, 10], [1, 2, 3, 4, 5], "better"),
        ([1, 2, 3, 4, 5], [6, 7, 8, 9, 10], "worse"),
        ([2, 4, 6, 8, 10], [1, 3, 5, 7, 9], "no clear difference"),
    ],
)
def test_verdicts(first, second, expected):
    assert (
        statistics.verdict(statistics.probability_of_improvement(arrays(first), arrays(second)), len(first)) == expected
    )


def test_a_curve_interpolates_but_never_extends_a_seed():
    points, mean, band = curve(arrays([0, 4], [0, 2], [0, 2]), arrays([0, 16], [2, 10], [4, 12]))
    assert (points.tolist(), mean.tolist()) == ([0, 2, 4], [2, 10, 16])
    assert band[:, 1] == pytest.approx([10 - 4.9683, 10 + 4.9683], abs=1e-4)
    assert np.isnan(band[:, 2]).all()
