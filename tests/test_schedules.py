import pytest

from rltrain import UsageError
from rltrain.schedules import Schedule, as_schedule
from rltrain.types import Clock


@pytest.mark.parametrize(
    ("kind", "length", "steps", "episodes", "expected"),
    [
        ("constant", 100, 500, 9, 1.0),
        ("linear", 100, 50, 0, 1.0),
        ("linear", 100, 125, 0, 0.8),
        ("linear", 100, 9000, 0, 0.2),
        ("linear", None, 600, 0, 0.6),
        ("cosine", 300, 200, 0, 0.8),
        ("per_episode", 100, 9000, 2, 0.25),
        ("per_episode", 100, 0, 3, 0.2),
    ],
)
def test_values(kind, length, steps, episodes, expected):
    schedule = Schedule(kind=kind, start=1.0, end=0.2, steps=length, decay=0.5)
    clock = Clock(steps=steps, episodes=episodes, warmup_steps=100, schedule_steps=1100)
    assert schedule(clock) == pytest.approx(expected)


@pytest.mark.parametrize(("steps", "expected"), [(500, 0.5), (1005, 0), (1500, 0.15), (2000, 0), (2400, 0.24)])
def test_a_step_size_falls_again_each_time_that_a_run_is_doubled(steps, expected):
    schedule = Schedule(kind="linear", start=1.0, end=0.0, steps=None, decay=1.0, is_step_size=True)
    assert schedule(Clock(steps=steps, schedule_steps=1000)) == pytest.approx(expected)


def test_a_number_is_constant_and_bounded():
    assert as_schedule(0.3, "key")(Clock(steps=10**9)) == 0.3
    with pytest.raises(UsageError, match="key must stay between 0 and 1"):
        as_schedule(1.5, "key", at_most=1)
