"""Run in Rejax's environment, as `python -m benchmarks.peer_rejax WORKLOAD`. Its env is gymnax's, written in JAX.

Its last line has the steps per second, and the mean return of the policy that those steps trained.
"""

import sys
import time

import jax
import rejax

from benchmarks.workloads import WORKLOADS

if __name__ == "__main__":
    work = WORKLOADS[sys.argv[1]]
    ppo = rejax.PPO.create(
        env=work.env,
        agent_kwargs={"hidden_layer_sizes": work.hidden, "activation": "tanh"},
        num_envs=work.envs,
        num_steps=work.rollout_steps,
        num_minibatches=work.counted_steps // work.batch_size,
        num_epochs=work.epochs,
        total_timesteps=work.timed_steps,
        eval_freq=work.timed_steps,
        skip_initial_evaluation=True,
    )
    key = jax.random.key(0)
    train = jax.jit(ppo.replace(eval_callback=lambda *_: ()).train).lower(key).compile()
    start = time.perf_counter()
    state, _ = jax.block_until_ready(train(key))
    rate = work.timed_steps / (time.perf_counter() - start)
    _, returns = ppo.eval_callback(ppo, state, key)
    print(rate, returns.mean())
