import numpy as np
import pytest

from rltrain import measures
from rltrain.measures import Measures, Names, Objective


@pytest.mark.parametrize(("successes", "expected"), [(7, (0.3968, 0.8922)), (10, (0.7225, 1)), (0, (0, 0.2775))])
def test_success_has_wilsons_interval(successes, expected):
    played = Measures([0.0] * 10, [{"is_success": float(i < successes)} for i in range(10)])
    assert played.interval("is_success") == pytest.approx(expected, abs=1e-4)


def test_a_missing_metric_is_left_out_but_a_missing_success_is_a_failure():
    played = Measures([0.0] * 4, [{"is_success": 1.0, "time": 3.0}, {}, {"time": 5.0}, {}])
    assert played.means() == {"is_success": 0.25, "time": 4.0}


def test_differences_are_paired():
    agent = Measures([11.0, 102.0, 1003.0], [{"is_success": 1.0, "a": 5.0}, {"is_success": 1.0}, {"is_success": 0.0}])
    rule = Measures([10.0, 100.0, 1000.0], [{"a": 1.0}, {"a": 9.0}, {}])
    found = agent.against(rule)
    assert (found["return_mean"], found["metrics"]) == (370, {"a": 5})
    assert found["differences"]["return"] == {"mean": 2, "confidence_interval": pytest.approx((-0.4841, 4.4841), 1e-3)}
    assert found["differences"]["a"] == {"mean": 4, "confidence_interval": None}
    # Three wins and one loss in five, after adding one of each.
    low = 0.4 - 1.96 * np.sqrt((0.8 - 0.4**2) / 5)
    assert found["differences"]["is_success"]["confidence_interval"] == pytest.approx((low, 1), abs=1e-4)


def test_an_objective_can_minimize_and_a_missing_score_is_worst():
    summary = {"return_mean": 3.0, "metrics": {"cost": 8.0}}
    assert [Objective(text).score(summary) for text in ("return", "-cost", "other")] == [3, 8, None]
    assert [Objective("-cost").merit(score) for score in (8.0, None)] == [-8, -np.inf]


def test_wanted_names_pass_the_limit():
    kept = Names(["late"]).admit({f"m{i}": 0.0 for i in range(99)} | {"late": 1.0, "is_success": 1.0})
    assert list(kept)[63:] == ["m63", "late", "is_success"]


def test_how_they_read():
    assert measures.show("is_success", 0.7, (0.3968, 0.8922)) == "70% (39.7% to 89.2%)"
    assert measures.show("cost", 0.0015, (-0.001, 0.004), signed=True) == "+0.0015 (-0.001 to +0.004)"
