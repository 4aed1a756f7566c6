"""`agent=auto`, and the general presets."""

import re

import gymnasium as gym
import pytest

import rltrain
from rltrain import UsageError
from rltrain.config import trees
from rltrain.config.compose import Composer
from tests.helpers import AGENTS, ROOT, assert_same_run, compose, config_of, write

SPACED = "env=tests.tasks:Spaced-v0"
ALONE = "trainer.total_steps=190000"  # Too few for several candidates.


@pytest.mark.parametrize(
    ("words", "kind", "preset"),
    [
        ("env=Taxi-v4", "DQN", "discrete"),
        ("env=Pendulum-v1", "SAC", "continuous_endless"),
        ("env=tests.tasks:Order env.kwargs.masked=true", "SAC", "continuous_timed"),
        (f"{SPACED} env.kwargs.actions=multi_binary", "SAC", "continuous"),
        (f"{SPACED} env.kwargs.actions=unbounded", "PPO", "unbounded"),
        (f"{SPACED} env.kwargs.observations=nested", "DQN", "discrete_images"),
        (f"{SPACED} env.kwargs={{observations:channels_first,actions:mixed}}", "SAC", "continuous_images"),
        ("env=Pendulum-v1 network.memory=gru", "SAC", "continuous_endless"),
    ],
)
def test_it_is_the_default_and_trains_on_any_spaces(words, kind, preset, capsys):
    assert compose(*words.split())["trainer"]["total_steps"] <= 1_000_000
    short = "trainer.total_steps=96", "trainer.eval_episodes=1", "env.max_episode_steps=20", "trainer.threads=1"
    result = rltrain.train(*words.split(), *short, *["buffer.rollout_steps=8"] * (kind == "PPO"))
    config = config_of(result.run_dir)
    assert (config["agent"]["_target_"], config["preset"]) == (f"rltrain.agents.{kind}", f"auto/{preset}")
    assert result.summary["updates"] > 0
    output = capsys.readouterr().out
    assert all(
        text in output for text in ("agent: auto", ", because the env has", "discount: ", "candidates: one, because")
    )


def test_frugal_has_a_preset_wherever_auto_has_one():
    auto, frugal = ({path.name for path in (ROOT / "conf/preset" / name).iterdir()} for name in ("auto", "frugal"))
    variants = {"continuous_idling", "continuous_timed", "discrete_timed", "sets", "teams"}
    variants |= {"open_game", "board_game", "hidden_game"}
    assert auto - frugal == {f"{name}.yaml" for name in ("ppo", "ppo_history", "table", *variants)}
    assert frugal <= auto


@pytest.mark.parametrize(
    "words",
    [
        "env=Acrobot-v1",
        "env=Pendulum-v1",
        "env=tests.tasks:Order env.kwargs.masked=true",
        "env=docs.examples.inventory:Inventory",
        "env=docs.examples.inventory:Inventory env.kwargs.action=discrete",
        "env=docs.examples.bits:Bits",
        "env=tests.goals:Line env.kwargs.amounts=true",
        f"{SPACED} env.kwargs.actions=unbounded",
        f"{SPACED} env.kwargs.observations=nested",
        f"{SPACED} env.kwargs={{observations:channels_first,actions:mixed}}",
    ],
)
def test_frugal_takes_autos_agent_and_learns_more_from_each_step(words):
    def updates_per_step(config):
        pace = config["trainer"]
        return config["agent"].get("epochs") or pace["updates_per_round"] / pace["update_every"]

    auto, frugal = compose(*words.split(), ALONE), compose("agent=frugal", *words.split())
    kind = auto["preset"].replace("continuous_timed", "continuous_endless").removesuffix("_timed")
    assert frugal["preset"] == kind.replace("auto", "frugal")
    assert updates_per_step(frugal) > updates_per_step(auto)
    short = ["trainer.total_steps=32", "trainer.eval_episodes=0", "trainer.threads=1"]
    short += ["buffer.rollout_steps=2", "agent.batch_size=16"] * ("unbounded" in words)
    assert rltrain.train("agent=frugal", *words.split(), *short).summary["updates"] > 0


@pytest.mark.parametrize(
    ("words", "preset", "twins"),
    [
        ("env=LunarLanderContinuous-v3", "continuous", True),
        ("env=Pendulum-v1", "continuous_endless", False),
        ("env=Pendulum-v1 env.restore=reset", "continuous", True),
        ("env=docs.examples.inventory:Inventory", "continuous_timed", False),
        ("env=docs.examples.battery:Battery", "continuous_idling", False),
    ],
)
def test_the_critics_follow_how_random_episodes_end(words, preset, twins):
    config = compose(*words.split())
    assert (config["preset"], config["agent"]["twin_critics"]) == (f"auto/{preset}", twins)


@pytest.mark.parametrize(
    ("words", "n_step"),
    [
        ("env=Acrobot-v1", 5),
        ("env=Taxi-v4", 2),
        ("env=docs.examples.inventory:Inventory env.kwargs.action=discrete", 8),
    ],
)
def test_rainbow_sums_fewer_rewards_for_categories_and_more_with_no_discount(words, n_step):
    assert compose(*words.split(), ALONE)["agent"]["n_step"] == n_step


@pytest.mark.parametrize(("limit", "copies"), [(100, 8), (400, 5), (2000, 1)])
def test_long_episodes_that_only_the_time_limit_ends_get_few_copies(limit, copies):
    pytest.importorskip("mujoco")
    config = compose("env=HalfCheetah-v5", f"env.max_episode_steps={limit}")
    assert config["env"]["num_envs"] == copies


@pytest.mark.parametrize(
    ("words", "capacity"),
    [
        ("agent=frugal env=HalfCheetah-v5", 20_000),
        ("agent=frugal env=HalfCheetah-v5 trainer.total_steps=500000", 100_000),
        ("agent=frugal env=HalfCheetah-v5 buffer.capacity=70000", 70_000),
        ("agent=frugal env=Hopper-v5", 300_000),
        ("agent=auto env=HalfCheetah-v5", 300_000),
    ],
)
def test_frugal_keeps_only_recent_steps_of_a_body_that_cannot_fall(words, capacity):
    pytest.importorskip("mujoco")
    assert compose(*words.split())["buffer"]["capacity"] == capacity


@pytest.mark.parametrize(
    ("env", "hold", "warmup"),
    [("BipedalWalker-v3", 3, 4000), ("MountainCar-v0", 50, 15_000), ("MountainCarContinuous-v0", 50, 15_000)],
)
def test_half_of_the_envs_hold_their_random_actions(env, hold, warmup):
    config = compose(f"env={env}")
    assert (config["agent"]["random_hold"], config["trainer"]["warmup_steps"]) == (hold, warmup)
    assert config["agent"]["holding_envs"] == 0.5


def test_it_never_reads_the_id():
    gym.register("Anonymous-v0", "gymnasium.envs.classic_control:MountainCarEnv", max_episode_steps=200)
    known, anonymous = compose("env=MountainCar-v0"), compose("env=Anonymous-v0")
    assert {key for key in trees.differences(known, anonymous) if not key.endswith("choices.env")} == {"env.id"}


@pytest.mark.parametrize(
    ("words", "gamma"),
    [
        ("env=Acrobot-v1", 0.992),
        ("env=LunarLander-v3", 0.995),
        ("env=LunarLanderContinuous-v3", 0.99),
        ("env=Acrobot-v1 env.max_episode_steps=100", 0.96),
        ("env=tests.tasks:Recall", 0.95),  # It ends every episode at its third step.
        ("env=tests.tasks:Recall env.restore=reset", 0.995),  # Hardware is not probed.
        ("env=tests.tasks:Treadmill", 0.995),
        ("env=docs.examples.bits:Bits env.kwargs.size=20", 0.95),  # A goal env that keeps its own time limit.
        ("env=docs.examples.bits:Bits env.kwargs.size=4", 0.95),  # Here random play also ends episodes early.
        (f"env=docs.examples.inventory:Inventory {ALONE}", 1),  # It shows the time, and has no rival.
        ("env=tests.tasks:Recall agent.gamma=0.5", 0.5),
    ],
)
def test_the_discount_follows_the_length_of_an_episode(words, gamma):
    assert compose(*words.split())["agent"]["gamma"] == gamma


def test_its_config_is_plain_settings():
    first = rltrain.train("env=Acrobot-v1", "trainer.total_steps=96", "trainer.eval_episodes=1").run_dir
    assert_same_run(first, rltrain.train(config_dir=first).run_dir)


@pytest.mark.parametrize(
    "words",
    [
        "agent.double=false agent.n_step=2 buffer=uniform",
        "agent.head=quantile",
        "agent.reward_scale=0.1",
        "env=Pendulum-v1 agent.tau=0.1",
    ],
)
def test_a_command_that_names_no_agent_gets_auto(words):
    assert compose(*words.split()) == compose("agent=auto", *words.split())


@pytest.mark.parametrize("word", ["agent.head.loss=mse", "preset=none", "preset=dqn/LunarLander-v3"])
def test_a_command_that_auto_cannot_take_is_told_to_name_an_agent(word):
    with pytest.raises(UsageError, match="agent=dqn"):
        compose(word)
    assert compose("agent=dqn", word)["choices"]["agent"] == "dqn"


def test_auto_takes_no_other_preset():
    with pytest.raises(UsageError, match="chooses its own preset"):
        compose("agent=auto", "preset=none")


@pytest.mark.parametrize("agent", AGENTS)
def test_a_general_preset_changes_just_what_the_docs_say(agent):
    general, plain = (compose(f"agent={agent}", "env=Blackjack-v1", word) for word in ("seed=0", "preset=none"))
    assert (general["preset"], general["agent"]["scale_rewards"]) == (f"{agent}/general", True)
    scaled = {key for key, _ in trees.leaves(Composer().read("preset/scaled")["agent"])}
    changed = set(trees.differences(general["agent"], plain["agent"])) - scaled
    table = (ROOT / "docs/configuration.md").read_text().partition("| the general preset of |")[2].partition("\n\n")[0]
    rows = [row.split("|")[1:3] for row in table.splitlines()[2:]]
    documented = [keys for agents, keys in rows if agents.strip() == "every agent" or f"`{agent}`" in agents]
    assert changed == set(re.findall(r"`agent\.([\w.]+)`", "".join(documented)))


@pytest.mark.parametrize(
    ("agent", "word"),
    [
        ("rainbow", "agent.head.v_max=50"),
        ("rainbow", "agent.reward_scale=0.5"),
        ("dqn", "agent.head.huber_delta=5"),
        ("sac", "agent.temperature=1"),
        ("d3pg", "agent.reward_clip=1"),
        ("ppo", "agent.value_clip=1"),
        ("ppo", "agent.normalize_rewards=false"),
        ("auto", "agent.head.v_min=-50"),
    ],
)
def test_a_key_in_reward_units_keeps_its_meaning(agent, word, capsys):
    words = f"env={SPACED[4:]}", f"env.kwargs.actions={'vector' if agent == 'd3pg' else 'discrete'}", word
    config = config_of(rltrain.train(f"agent={agent}", *words, "trainer.total_steps=8").run_dir)
    assert f"automatic reward scaling is off, because you set {word.partition('=')[0]}" in capsys.readouterr().out
    released = compose(f"agent={'rainbow' if agent == 'auto' else agent}", *words, "preset=none")
    for key in ("scale_rewards", "head.v_min", "head.v_max", "temperature", "reward_scale"):
        assert trees.get(config["agent"], key) == trees.get(released["agent"], key)


def test_scaled_rewards_bring_their_support_to_any_head_or_preset():
    for words in (
        ["agent=dqn", "env=Acrobot-v1", "agent.head=categorical"],
        ["agent=rainbow", "agent.scale_rewards=true"],
    ):
        assert compose(*words)["agent"]["head"]["v_max"] == 5
    assert compose("agent=rainbow", "agent.scale_rewards=true", "agent.head.v_max=6")["agent"]["head"]["v_max"] == 6


def test_a_users_own_file_beats_what_is_chosen_for_any_env(tmp_path):
    write("conf/mine.yaml", "defaults: [config, _self_]\nagent: {lr_schedule: cosine, reward_scale: 2}")
    for words in (["agent=dqn"], []):
        composer = Composer(tmp_path / "conf", "mine")
        agent = composer.compose(composer.parse(["env=Acrobot-v1", *words]))["agent"]
        assert (agent["lr_schedule"], agent["reward_scale"], agent["scale_rewards"]) == ("cosine", 2, False)


@pytest.mark.parametrize(
    ("count", "words", "head"),
    [
        (20, [], "CategoricalHead"),
        (21, [], "ScalarHead"),
        (21, ["agent.head.targets=hl_gauss"], "CategoricalHead"),
        (21, ["agent.head=quantile"], "QuantileHead"),
    ],
)
def test_many_actions_get_one_output_each(count, words, head):
    agent = compose("env=tests.tasks:Dial", f"env.kwargs.count={count}", ALONE, *words)["agent"]
    assert (agent["head"]["_target_"].rpartition(".")[2], agent["scale_rewards"]) == (head, True)


def test_it_finds_the_best_of_many_actions():
    policy = rltrain.load_policy(rltrain.train("env=tests.tasks:Dial", "trainer.total_steps=16000").run_dir)
    assert [policy.act(setting) for setting in range(3)] == [3, 17, 31]
