import pytest

from rltrain.cli import main
from rltrain.envs import survey


@pytest.fixture(autouse=True)
def _briefly(monkeypatch):
    monkeypatch.setattr(survey, "THOROUGH_STEPS", 400)
    monkeypatch.setattr(survey, "COMPARED_SECONDS", 60)
    monkeypatch.setattr(survey, "THOROUGH_SECONDS", 60)


@pytest.mark.parametrize(
    ("words", "status", "findings"),
    [
        (
            "Drawing env.kwargs.source=numpy",
            0,
            [
                "[2]: 0.0 to 1",
                "episodes: 40 of 10 steps, of which 40 terminated; there is no time limit",
                "random play: return 3.",
                "one seed gives one run; it also draws on np.random",
                "resume: will be exact",
                "rainbow: is the safest",
                "steps a second",
            ],
        ),
        ("Drawing env.kwargs.source=unseeded", 0, ["different steps for the same seed", "will not be exact"]),
        ("Remembering", 0, ["seeds: one seed gives one run\n", "will not be exact"]),
        ("OneWorld", 0, ["copies: one at a time, because its copies share one simulator"]),
        ("Showing env.kwargs={dtype:float32,value:101}", 0, ["[1]: always 101.0, outside its space's bounds"]),
        ("Failing env.kwargs.at=300", 1, ["At step 300 of random play", "env.on_error=skip"]),
        ("Broken env.kwargs.how=four_values", 2, ["five values"]),
        ("normalized env.kwargs.wrapper=NormalizeReward", 2, ["rewards: ", "agent.scale_rewards=true"]),
    ],
)
def test_what_it_finds(words, status, findings, capsys, tmp_path):
    assert main(["check", *f"env=tests.quirks:{words}".split()]) == status
    output = "".join(capsys.readouterr())
    assert [finding for finding in findings if finding not in output] == []
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("observations", ["nested", "scalar", "multi_discrete"])
def test_any_space(observations, capsys):
    assert main(["check", "env=tests.tasks:Spaced", f"env.kwargs.observations={observations}"]) == 0
    assert "will be exact" in capsys.readouterr().out
