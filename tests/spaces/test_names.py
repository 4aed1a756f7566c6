import pytest

import rltrain
from rltrain import TrainingError, UsageError
from rltrain.cli import main
from tests.helpers import tiny

HEATER = "env=tests.plants:Heater"


def check(capsys, *words):
    assert main(["check", *words]) == 0
    return capsys.readouterr().out


def test_check_gives_each_element_a_name_and_a_range(capsys):
    assert "  inside: 10.0 to 30.0\n  noise: " in (output := check(capsys, HEATER))
    assert "  action: idle, heat" in output
    output = check(capsys, "env=tests.plants:Haystack", "env.action_names=[valve]")
    assert ("  [79]: -" in output, "  valve: -2 to 2" in output) == (True, True)


def test_names_follow_the_features_that_a_wrapper_keeps_and_a_frame_stack(capsys):
    kept = "env.wrappers=[{_target_:rltrain.envs.KeepFeatures,indices:[1,0]}]"
    assert "  inside: 10.0 to 30.0\nactions" in check(capsys, HEATER, kept, "env.frame_stack=3")


def test_a_message_names_the_element():
    with pytest.raises((UsageError, TrainingError), match=r"observation\[1\] \(draught\) is nan"):
        rltrain.train(*tiny(), HEATER, "env.kwargs.fault=true", "env.observation_names=[inside,draught]")


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("env.observation_names=[a,b,c]", "env.observation_names has 3 names, but must have 2"),
        ("env.observation_names=[a,a]", "the name 'a' 2 times"),
        ("env.action_names=[a,b,c]", "must have 1, one for each element, or 2 for its options"),
        ("env.kwargs.names=[a]", r"metadata\['observation_names'\] has 1 names"),
    ],
)
def test_names_that_do_not_fit_are_refused(word, message):
    with pytest.raises(UsageError, match=message):
        rltrain.train(*tiny(), HEATER, word)
