"""`init_from=` takes from its source whatever the weights depend on, and refuses a command that contradicts it."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import rltrain
from rltrain import UsageError
from rltrain.config import trees
from tests.helpers import config_of, tensors, tiny, write

UNTRAINED = ("trainer.total_steps=8", "trainer.eval_episodes=0")


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        ("c51", "network.activation=tanh agent.head.v_min=0 agent.head.v_max=1 agent.reward_scale=0.01"),
        ("dqn", "agent.head=quantile agent.head.quantiles=3 agent.dueling=true agent.noisy=true"),
        ("dqn", "network.memory=gru network.layer_norm=true agent.normalize_observations=true env.frame_stack=2"),
        ("sac", "agent.actor_hidden=[3] agent.max_std=0.9 agent.twin_critics=false agent.state_dependent_std=false"),
        ("ppo", "agent.shared_torso=true network.activation=relu agent.normalize_rewards=true"),
    ],
)
def test_the_new_run_begins_as_the_same_policy(agent, words, capsys):
    source = rltrain.train(*tiny(agent), "agent.normalize_observations=false", *words.split(), "agent.lr=0.05").run_dir
    new = rltrain.train(*tiny(agent), f"init_from={source}", "seed=1", *UNTRAINED).run_dir
    for key in (word.partition("=")[0] for word in words.split()):
        assert trees.get(config_of(new), key) == trees.get(config_of(source), key)
    assert config_of(new)["choices"] == config_of(source)["choices"]
    assert config_of(new)["agent"]["lr"] != 0.05
    assert "The weights need these settings" in capsys.readouterr().out
    if "normalize_observations" not in words:  # Its statistics go on moving.
        policies, space = [rltrain.load_policy(run) for run in (source, new)], rltrain.load_env(new).observation_space
        for observation in np.random.default_rng(0).normal(size=(20, *space.shape)):
            assert policies[0].act(observation) == policies[1].act(observation)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("network.activation=tanh", "network.activation is relu there and tanh here"),
        ("agent.head.v_min=0 agent.head.v_max=1", r"v_min is -5.0 there and 0 here; agent.head.v_max is 5.0"),
        ("agent.head=quantile", "agent.head._target_ is rltrain.networks.CategoricalHead there"),
        ("agent=dqn", "agent.head._target_ is"),
        ("agent=rainbow", "agent.dueling is false there and true here"),
        ("network=mine", "network.activation is relu there and elu here"),
    ],
)
def test_a_command_that_contradicts_the_weights_is_refused(words, message):
    write("conf/network/mine.yaml", "defaults: [auto, _self_]\nactivation: elu")
    rltrain.train(*tiny("c51"), *UNTRAINED, "run_dir=run")
    with pytest.raises(UsageError, match=message):
        rltrain.train(*tiny("c51"), "init_from=run", *words.split(), config_dir="conf")
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("agent", "first", "second"),
    [
        ("dqn", "agent.reward_scale=0.5", "agent.reward_scale=2"),
        ("dqn", "network.memory_size=3", "network.memory_size=5"),
        ("dqn", "network.init=he", "network.init=xavier"),
        ("dqn", "agent=dqn", "agent=double_dqn"),
        ("sac", "agent.learn_temperature=false", "agent.learn_temperature=true"),
        ("sac", "agent.learn_temperature=true", "agent.learn_temperature=false"),
    ],
)
def test_what_the_weights_do_not_need_may_differ(agent, first, second):
    rltrain.train(*tiny(agent), first, "run_dir=run")
    new = rltrain.train(*tiny(agent), second, "init_from=run", *UNTRAINED).run_dir
    played = rltrain.load_policy("run")._actor.policy.played
    assert torch.equal(tensors(new)["policy.net.output.weight"], played.output.weight)
    assert config_of(new)["command"][-3] == second


def test_the_source_beats_the_preset_and_gives_its_agent():
    shapes = "network.hidden=[9]", "agent.head.atoms=7", "agent.normalize_observations=true"
    rltrain.train("agent=rainbow", "env=LunarLander-v3", *shapes, *UNTRAINED, "run_dir=run")
    for _ in range(2):
        new = rltrain.train("env=LunarLander-v3", "init_from=run", "seed=1", *UNTRAINED, "run_dir=new").run_dir
    assert config_of(new)["preset"] == "rainbow/LunarLander-v3"
    assert torch.equal(tensors(new)["policy.net.output.weight"], tensors("run")["policy.average.network.output.weight"])


def test_scaled_values_go_on_scaled_and_refuse_a_value_in_the_envs_units():
    rltrain.train(*tiny("c51"), "run_dir=run")
    agent = config_of(rltrain.train(*tiny("c51"), "preset=none", "init_from=run", *UNTRAINED).run_dir)["agent"]
    assert (agent["scale_rewards"], agent["head"]["v_max"]) == (True, 5)
    with pytest.raises(UsageError, match=r"agent\.scale_rewards is true there and false here"):
        rltrain.train(*tiny("c51"), "init_from=run", "agent.reward_scale=2")


def test_a_users_encoder_is_inherited_with_trust():
    rltrain.train(*tiny(), "network.encoder._target_=tests.encoders.Dropping", "run_dir=own")
    shutil.copytree("own", "run")
    with pytest.raises(UsageError, match=r"tests\.encoders\.Dropping"):
        rltrain.train(*tiny(), "init_from=run")
    new = rltrain.train(*tiny(), "init_from=run", trust_code=True).run_dir
    assert config_of(new)["network"]["encoder"] == {"_target_": "tests.encoders.Dropping"}
