"""The short runs that two commits must agree on."""

from collections.abc import Iterable

SHORT = "compile=false device=cpu trainer.threads=1 trainer.total_steps=640 trainer.eval_every=320"
SHORT += " trainer.eval_episodes=2 trainer.actors=0"  # With actors, no two runs are alike.
REPLAY = "trainer.warmup_steps=400 buffer.capacity=500"  # The buffer wraps.
ROLLOUT = "env.num_envs=4 buffer.rollout_steps=40"
CHOSEN = "trainer.warmup_steps=400"  # For auto and frugal, which size the buffer themselves.

CARTPOLE = "env=CartPole-v1 env.max_episode_steps=30"
PENDULUM = "env=Pendulum-v1 env.max_episode_steps=30"
MASKED = "env=released_envs:Tank"
NESTED = f"{MASKED} env.kwargs.nested=true"
BITS = "env=bits:Bits env.kwargs.size=5"
IMAGES = "env=comparison.envs:Dot"
ENVS = {"cartpole": CARTPOLE, "pendulum": PENDULUM}
DATA_SETS = ENVS | {"nested": NESTED}  # Random play, which each commit records for itself.

FEATURES = {
    "hindsight/auto": f"agent=auto {BITS} {CHOSEN}",
    "hindsight/dqn": f"agent=dqn {BITS} {REPLAY} buffer=hindsight buffer.alpha=0.5 agent.n_step=2",
    "hindsight/sac": f"agent=sac {BITS} {REPLAY} buffer=hindsight buffer.strategy=episode",
    "data/auto-discrete": f"agent=auto {CARTPOLE} {CHOSEN} data.path=cartpole data.clone_updates=30",
    "data/auto-nested": f"agent=auto {NESTED} {CHOSEN} data.path=nested data.clone_updates=30",
    "data/td3": f"agent=td3 {PENDULUM} {REPLAY} data.path=pendulum data.imitation=0.5",
    "data/ppo": f"agent=ppo {NESTED} {ROLLOUT} data.path=nested data.clone_updates=30",
    "data/pqn": f"agent=pqn {CARTPOLE} {ROLLOUT} data.path=cartpole data.clone_updates=30",
    "data/iql-no-env": "agent=iql data.path=nested agent.batch_size=32",
    "vector/ppo": f"agent=ppo {CARTPOLE} {ROLLOUT} env.vector=true agent.batch_size=80",
    "vector/dqn": f"agent=dqn {CARTPOLE} {REPLAY} env.vector=true env.num_envs=4 agent.n_step=3",
    **{
        f"observations/{agent}-{kind}": f"agent={agent} {words} preset=none agent.normalize_observations={kind}"
        for agent, words in {"dqn": f"{MASKED} {REPLAY}", "ppo": f"{NESTED} {ROLLOUT}"}.items()
        for kind in ("true", "auto", "true agent.forgetting=2")
    },
    "rewards/ppo-normalized": f"agent=ppo {PENDULUM} {ROLLOUT} preset=none agent.normalize_rewards=true",
    "rewards/ppo-scaled": f"agent=ppo {PENDULUM} {ROLLOUT} preset=none agent.scale_rewards=true",
    "rewards/sac-scaled": f"agent=sac {PENDULUM} {REPLAY} preset=none agent.scale_rewards=true agent.forgetting=2",
    "rewards/dqn-clipped": f"agent=dqn {MASKED} {REPLAY} agent.reward_clip=50 agent.reward_scale=0.1",
    "critics/ddpg-twin": f"agent=ddpg {PENDULUM} {REPLAY} agent.twin_critics=true",
    "critics/sac-one": f"agent=sac {PENDULUM} {REPLAY} agent.twin_critics=false",
    "critics/tqc-three": f"agent=tqc {PENDULUM} {REPLAY} agent.critics=3",
    "critics/td3-both-keys": f"agent=td3 {PENDULUM} {REPLAY} agent.twin_critics=false agent.critics=2",
    "memory/rainbow": f"agent=rainbow {CARTPOLE} {REPLAY} network.memory=gru agent.batch_size=8",
    "memory/sac": f"agent=sac {NESTED} {REPLAY} network.memory=gru",
    "memory/td3": f"agent=td3 {PENDULUM} {REPLAY} network.memory=lstm",
    "memory/pqn": f"agent=pqn {CARTPOLE} {ROLLOUT} network.memory=gru",
    "memory/bc": "agent=bc data.path=nested network.memory=gru agent.batch_size=8 trainer.total_steps=160",
    "masks/auto-discrete": f"agent=auto {MASKED} {CHOSEN}",
    "masks/auto-nested": f"agent=auto {NESTED} {CHOSEN}",
    "masks/munchausen": f"agent=dqn {MASKED} {REPLAY} agent.munchausen=true",
    "masks/pqn": f"agent=pqn {MASKED} {ROLLOUT}",
    "masks/sac": f"agent=sac {NESTED} {REPLAY}",
    "masks/ppo": f"agent=ppo {NESTED} {ROLLOUT} agent.advantages=each_epoch agent.shared_torso=true",
    "images/auto": f"agent=auto {IMAGES} {CHOSEN} env.frame_stack=2",
    "images/ppo": f"agent=ppo {IMAGES} {ROLLOUT} agent.epochs=2",
}


def cases(agents: Iterable[str]) -> dict[str, list[str]]:
    """Each agent on both envs, with no preset and with its general one, and then the features."""
    found = {}
    for agent in agents:
        for env, words in ENVS.items():
            if agent in ("auto", "frugal"):  # These are their presets.
                found[f"{agent}/{env}"] = f"agent={agent} {words} {CHOSEN}"
                continue
            for label, preset in {"none": "none", "general": f"{agent}/general"}.items():
                found[f"{agent}/{env}-{label}"] = f"agent={agent} {words} preset={preset} {_experience(agent, env)}"
    return {name.replace(" ", ","): _words(f"{SHORT} {words}") for name, words in (found | FEATURES).items()}


def _experience(agent: str, env: str) -> str:
    if agent in ("bc", "iql"):
        return f"data.path={env} agent.batch_size=32 trainer.total_steps=320 trainer.eval_every=160"
    if agent == "ppo_lstm":  # Its own batch is larger than the rollout.
        return f"{ROLLOUT} agent.batch_size=80"
    return ROLLOUT if agent in ("ppo", "pqn", "mmd") else REPLAY


def _words(text: str) -> list[str]:
    """Of two words for one key, the later stays."""
    return list({word.partition("=")[0]: word for word in text.split()}.values())
