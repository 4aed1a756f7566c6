import pytest

from rltrain.config.instantiate import build_group
from tests.helpers import compose, write

GLOBAL = "# @package _global_\n"


@pytest.mark.parametrize("words", [["+experiment=mine", "agent=rainbow"], ["+experiment=whole"]])
def test_a_preset_follows_the_real_env_and_yields_to_the_file(words, tmp_path):
    values = "env: {id: Acrobot-v1}\ntrainer: {total_steps: 777}\n"
    write("experiment/mine.yaml", GLOBAL + values)
    write("experiment/whole.yaml", GLOBAL + "defaults: [{override /agent: rainbow}]\n" + values)
    expected = compose("agent=rainbow", "env=Acrobot-v1", "trainer.total_steps=777")
    assert compose(*words, config_dir=tmp_path) | {"choices": 0} == expected | {"choices": 0}


def test_so_it_does_for_a_whole_config_and_for_an_env_file_with_a_borrowed_name(tmp_path):
    from rltrain.config.compose import Composer

    write("mine.yaml", "defaults: [config, {override agent: dqn}, _self_]\nenv: {id: Taxi-v4}\nagent: {lr: 0.5}")
    composer = Composer(tmp_path, "mine")
    config = composer.compose(composer.parse([]))
    assert (config["preset"], config["agent"]["lr"]) == ("dqn/Taxi-v4", 0.5)
    assert config["trainer"] == compose("agent=dqn", "env=Taxi-v4")["trainer"]
    write("env/CartPole-v1.yaml", "defaults: [default, _self_]\nid: Acrobot-v1")
    assert compose("agent=dqn", "env=CartPole-v1", config_dir=tmp_path)["preset"] == "dqn/general"


def test_a_presets_choice_of_file_yields_to_the_users(tmp_path):
    write("experiment/mine.yaml", GLOBAL + "defaults: [{override /agent: dqn}, {override /agent/optimizer: sgd}]")
    config = compose("+experiment=mine", "preset=dqn/atari", config_dir=tmp_path)
    assert (config["agent"]["optimizer"]["_target_"], config["agent"]["lr"]) == ("rltrain.optimizers.SGD", 2.5e-4)


@pytest.mark.parametrize(
    ("words", "shape", "sticky"),
    [
        ("env=ale_py:ALE/Pong-v5", (4, 84, 84), 0.25),
        ("env.id=ALE/Pong-v5 env.frame_stack=2", (2, 84, 84), 0.25),
        ("env=PongNoFrameskip-v4", (4, 84, 84), 0),
        ("env=PongNoFrameskip-v4 env.atari.sticky_actions=0.5", (4, 84, 84), 0.5),
        ("env=Breakout-v4", (4, 84, 84), 0),
        ("env=Breakout-v4 env.kwargs.obs_type=ram", (4, 128), 0),
    ],
)
def test_an_atari_game_gets_its_preprocessing_however_it_is_named(words, shape, sticky):
    pytest.importorskip("ale_py")
    config = compose("agent=rainbow", *words.split())
    assert (config["preset"], config["env"]["atari"]["end_on_life_loss"]) == ("rainbow/atari", True)
    env = build_group(config, "env").make()
    env.reset(seed=0)
    before = env.unwrapped.ale.getEpisodeFrameNumber()
    assert env.step(0)[0].shape == shape
    assert env.unwrapped.ale.getEpisodeFrameNumber() - before == 4
    assert env.unwrapped.ale.getFloat("repeat_action_probability") == sticky


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kwargs:\n\tsize: 1", "line 3: column 1 has a tab"),
        ("kwargs:\n\xa0\xa0size: 1", "line 3: column 1 has a no-break space"),
        ("num_envs:\xa02", "line 2: column 10 has a no-break space"),
    ],
)
def test_odd_spaces_are_named(text, message, tmp_path):
    write("env/mine.yaml", "defaults: [default, _self_] # A\xa0\xa0comment.\n" + text + "\nid: 'a\xa0'")
    with pytest.raises(ValueError, match=message):
        compose("env=mine", config_dir=tmp_path)


def test_a_presets_number_does_not_replace_a_schedule_that_the_users_file_adjusts(tmp_path):
    write("preset/dqn/Acrobot-v1.yaml", "agent: {epsilon: 0.3, gamma: 0.5}")
    write("experiment/mine.yaml", GLOBAL + "agent: {epsilon: {start: 0.7}}")
    agent = compose("agent=dqn", "env=Acrobot-v1", "+experiment=mine", config_dir=tmp_path)["agent"]
    assert (agent["epsilon"]["start"], agent["gamma"]) == (0.7, 0.5)


def test_a_users_preset_refines_their_agents_file_and_yields_to_their_others(tmp_path):
    write("agent/mine.yaml", GLOBAL + "defaults: [dqn, _self_]\nagent: {lr: 0.5, gamma: 0.5}")
    write("network/mine.yaml", "defaults: [auto, _self_]\nhidden: [3]")
    write("preset/mine/CartPole-v1.yaml", "{agent: {lr: 0.25}, network: {hidden: [4]}}")
    config = compose("agent=mine", "network=mine", config_dir=tmp_path)
    assert (config["agent"]["lr"], config["agent"]["gamma"], config["network"]["hidden"]) == (0.25, 0.5, [3])
