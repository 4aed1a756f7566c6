"""What holds for all agents: any space, masks, memory, normalization, and no option that does nothing."""

import functools

import numpy as np
import pytest
import torch

import rltrain
from rltrain.kernels import Kernel
from rltrain.types import Clock
from tests.helpers import AGENTS, AVERAGED, HELD_NOISE, compose, make_trainer, same_tensors, tensors, tiny
from tests.tasks import SPACES, Witness

ORDER = "tests.tasks:Order"
WITNESS = "trainer.callbacks=[{_target_:tests.tasks.Witness}]"


def play(run_dir, episodes=3):
    policy, env = rltrain.load_policy(run_dir), rltrain.load_env(run_dir, trust_code=True)
    total = 0
    for seed in range(episodes):
        (observation, info), done = env.reset(seed=seed), False
        policy.reset()
        while not done:
            mask = env.unwrapped.action_masks() if env.has_wrapper_attr("action_masks") else info.get("action_mask")
            action = policy.act(observation, action_mask=mask)
            assert env.action_space.contains(action)
            observation, reward, terminated, truncated, info = env.step(action)
            total, done = total + reward, terminated or truncated
    return total / episodes


@pytest.mark.parametrize(
    ("agent", "observations", "actions"),
    [("dqn", name, "discrete") for name in SPACES if name not in ("text", "unbounded", "kelvin", "mixed")]
    + [
        ("ppo", "nested", name)
        for name in ("discrete", "multi_discrete", "multi_binary", "float64", "unbounded", "mixed")
    ]
    + [("sac", "vector", name) for name in ("discrete", "multi_discrete", "multi_binary", "mixed")]
    + [("ppo_lstm", "vector", "mixed")]
    + [(agent, "nested", "discrete") for agent in ("rainbow", "drqn", "ppo_lstm")]
    + [("sac", "nested", "float64"), ("td3", "discrete", "scalar"), ("d4pg", "channels_last", "uint16")],
)
def test_any_space_trains_resumes_and_plays(agent, observations, actions):
    words = [
        *tiny(agent, "tests.tasks:Spaced-v0", steps=72),
        f"env.kwargs={{observations:{observations},actions:{actions}}}",
    ]
    whole = rltrain.train(*words)
    again = rltrain.train(f"resume={whole.run_dir}/snapshots/step-000000048", trust_code=True)
    assert whole.summary["updates"] > 1
    assert same_tensors(whole.run_dir, again.run_dir)
    assert np.isfinite(play(whole.run_dir))


@pytest.mark.parametrize("network", ["mlp", "nature_cnn", "impala", "grid_cnn", "small_cnn"])
@pytest.mark.parametrize("frames", [1, 2])
def test_each_network_trains_on_images(network, frames):
    words = f"network={network}", "env.kwargs.observations=channels_first", f"env.frame_stack={frames}"
    run_dir = rltrain.train(*tiny("dqn", "tests.tasks:Spaced-v0", steps=36), *words).run_dir
    kernels = [x for name, x in tensors(run_dir).items() if name.startswith("policy.net") and x.dim() == 4]
    assert len(kernels) == {"mlp": 0, "nature_cnn": 3, "impala": 15, "grid_cnn": 1, "small_cnn": 3}[network]
    assert np.isfinite(play(run_dir, episodes=1))


@pytest.mark.parametrize("env", ["FrozenLake-v1", "Blackjack-v1", "Taxi-v4"])
@pytest.mark.parametrize("agent", ["dqn", "ppo"])
def test_toy_text_trains_as_it_is(agent, env):
    assert np.isfinite(play(rltrain.train(*tiny(agent, env, steps=60)).run_dir))


@pytest.mark.parametrize("source", ["info", "observation", "method"])
@pytest.mark.parametrize("agent", ["dqn", "rainbow", "drqn", "ppo", "ppo_lstm", "sac", "pqn"])
def test_no_action_is_ever_illegal(agent, source):
    """The env raises on one, in warm-up, training, evaluation or play."""
    words = f"env.kwargs.source={source}", "agent.eval_epsilon=0.5", f"env.frame_stack={1 + (agent == 'rainbow')}"
    held = ["agent.random_hold=4"] * (agent in ("rainbow", "sac"))
    result = rltrain.train(*tiny(agent, "tests.tasks:Masked-v0"), *words, *held)
    assert result.summary["status"] == "finished"
    assert -5 <= play(result.run_dir) <= 10


@pytest.mark.parametrize(
    "words",
    [
        ("agent=drqn", "trainer.total_steps=1300", "trainer.warmup_steps=200", "agent.sequence_length=episode"),
        ("agent=rainbow", "network.memory=gru", "trainer.total_steps=1300", "trainer.warmup_steps=200"),
        ("agent=ppo_lstm", "trainer.total_steps=4000"),
        ("agent=sac", "network.memory=gru", "trainer.total_steps=1300", "trainer.warmup_steps=200"),
    ],
    ids=lambda words: words[0],
)
def test_memory_recalls_a_cue(words):
    if words[0] == "agent=ppo_lstm":
        words += ("buffer.rollout_steps=12", "agent.batch_size=96", "agent.sequence_length=4", "agent.epochs=4")
    elif words[0] == "agent=sac":
        words += ("agent.tau=0.2", "agent.batch_size=48", "agent.sequence_length=3", "trainer.update_every=4")
    else:
        words += ("agent.tau=0.2", "agent.epsilon=0.3", "agent.batch_size=16", "trainer.update_every=4")
    if words[0] == "agent=rainbow":
        words += ("agent.head.v_min=-1", "agent.head.v_max=2", "agent.sequence_length=3", "agent.burn_in=1")
    small = (
        "network.hidden=[8]",
        "network.memory_size=8",
        "agent.lr=0.01",
        "trainer.eval_episodes=30",
        "trainer.eval_envs=4",
    )
    result = rltrain.train(*words, *small, "env=tests.tasks:Recall-v0", "env.max_episode_steps=3", "preset=none")
    assert result.summary["return_mean"] == 1
    assert play(result.run_dir, episodes=20) == 1


@pytest.mark.parametrize("agent", ["dqn", "sac", "ppo"])
def test_the_normalizer_has_the_statistics_of_training_observations_only(agent):
    run_dir = rltrain.train(*tiny(agent, steps=112), "agent.normalize_observations=true", WITNESS).run_dir
    seen = np.concatenate([step.obs.leaves[0] for step in Witness.seen])
    featurizer = rltrain.load_policy(run_dir)._actor.policy.featurizer
    (features,) = featurizer((torch.tensor(seen),))
    assert features.numpy() == pytest.approx((seen - seen.mean(0)) / seen.std(0), abs=1e-3)


def test_rewards_are_clipped_then_scaled_for_learning_only():
    with make_trainer(*tiny("sac"), "agent.reward_clip=2", "agent.reward_scale=0.5") as trainer:
        step = trainer.collector.collect(Clock()).step._replace(reward=np.array([-9.0, 1.0]))
        assert trainer.learner.agent.units.observe(step, Clock()).reward.tolist() == [-1, 0.5]
        assert step.reward.tolist() == [-9, 1]


@pytest.mark.parametrize(("agent", "env"), [*((agent, None) for agent in AGENTS), ("sac", ORDER), ("ppo", ORDER)])
def test_every_tensor_is_on_the_chosen_device(agent, env):
    """The meta device refuses a stray CPU tensor as a GPU does, and also any `.item()` or branch on data."""
    words = [*tiny(agent, "Taxi-v4" if agent in ("rainbow", "drqn", "ppo_lstm") else env)]
    words += ["env.kwargs.masked=true"] * (env == ORDER)
    words += [HELD_NOISE, AVERAGED] * (agent == "rainbow")
    with make_trainer(*words) as real, make_trainer(*words, device="meta") as meta:
        real.learner.rehearse(real.collector.count)
        assert {x.device.type for x in (*meta.learner.agent.parameters(), *meta.learner.agent.buffers())} == {"meta"}
        for name, kernel in vars(meta.learner.agent).items():
            if isinstance(kernel, Kernel) and getattr(real.learner.agent, name).program:
                known = getattr(real.learner.agent, name)
                outputs = kernel._first_call(known._structure.unflatten(known._inputs.arrays))
                assert {output.device.type for output in outputs} == {"meta"}
                kernel.runner()


OPTIONS = {
    "dqn": """agent.lr=0.01 agent.lr_schedule=cosine agent.clip_norm=0.01 agent.clip_value=0.001 agent.gamma=0.5
        agent.batch_size=4 agent.reward_clip=0.1 agent.reward_scale=0.1 agent.normalize_observations=true
        agent.double=true agent.dueling=true agent.noisy=true agent.n_step=2 agent.reduction=sum agent.tau=1
        agent.target_period=3 agent.epsilon.kind=per_episode agent.epsilon.start=0.2 agent.epsilon.steps=10
        agent.head.loss=mse agent.head.huber_delta=0.1 agent.head=quantile agent.optimizer=adamw agent.optimizer=sgd
        agent.optimizer=rmsprop agent.optimizer.eps=0.1 agent.optimizer.betas=[0.5,0.5] network.layer_norm=false
        network.activation=elu network.init=he network.init=xavier network.init=orthogonal network.memory=gru
        buffer=prioritized buffer.capacity=30 env.frame_stack=2 env.num_envs=2 trainer.updates_per_round=2 seed=1
        agent.scale_rewards=false agent.normalize_observations=false agent.random_hold=5 agent.munchausen=true
        network=residual""",
    "iqn": "agent.head.quantiles=3 agent.head.cosines=3 agent.munchausen=true agent.dueling=true network.memory=gru",
    "mmd": """agent.q_lambda=0.1 agent.entropy_coef=0.01 agent.inertia=2 agent.pull=0.9 agent.average_rate=1
        agent.residual_coef=0 agent.value_coef=1 agent.epsilon=0.5""",
    "pqn": "agent.epochs=3 agent.q_lambda=0.1 agent.epsilon=0.1 network.memory=gru",
    "tqc": "agent.critics=3 agent.dropped_quantiles=9",
    "crossq": "agent.batch_norm=false agent.target_critics=true",
    "rainbow": """agent.noisy_sigma=0.1 agent.head.atoms=5 agent.head.v_min=-1 agent.head.v_max=1 buffer=uniform
        agent.head.targets=hl_gauss buffer.alpha=1 buffer.beta=1 buffer.beta.steps=5 buffer.epsilon=1
        buffer.normalize=buffer agent.noise_hold=5""",
    "drqn": "agent.sequence_length=3 agent.burn_in=0 network.memory_size=5 buffer=prioritized",
    "sac": """agent.state_dependent_std=false agent.initial_std=0.1 agent.min_std=0.5 agent.max_std=0.9
        agent.temperature=2 agent.learn_temperature=false agent.target_entropy=5 agent.temperature_lr=0.1
        agent.actor_lr=0.1 agent.critic_lr=0.1 agent.actor_hidden=[4] agent.critic_hidden=[4] agent.twin_critics=false
        agent.random_hold=5 agent.n_step=3 agent.tau=0.5 agent.lr_schedule=constant buffer=prioritized""",
    "td3": "agent.noise=0 agent.epsilon=0.5 agent.target_noise=0 agent.target_noise_clip=0.01 agent.actor_period=3",
    "ppo": """agent.epochs=3 agent.gae_lambda=0.1 agent.advantages=each_epoch agent.normalize_advantages=false
        agent.clip_range=1e-4 agent.value_clip=1e-4 agent.value_coef=2 agent.entropy_coef=1 agent.shared_torso=true
        agent.normalize_rewards=false agent.lr_schedule=constant buffer.rollout_steps=10""",
}


@functools.cache
def trained(*words):
    return {name: x.tolist() for name, x in tensors(rltrain.train(*words).run_dir).items() if name.startswith("policy")}


@pytest.mark.parametrize(("agent", "option"), [(a, word) for a, words in OPTIONS.items() for word in words.split()])
def test_the_option_changes_the_policy(agent, option):
    words = *tiny(agent, steps=72), "agent.lr=0.05", "trainer.eval_episodes=0", "trainer.snapshot_every=0"
    assert compose(*words, option) != compose(*words)
    assert trained(*words, option) != trained(*words)
