"""The text of `rltrain --help`."""

import textwrap

from rltrain.choosing import CHOOSERS
from rltrain.config.compose import Composer

TEXT = """\
rltrain trains a reinforcement-learning agent on a Gymnasium environment.

Usage: rltrain [-m] [--config-dir DIR] [EXPERIMENT.yaml] [KEY=VALUE ...]
       rltrain check env=ID | evaluate PATH | explain PATH | export PATH | record PATH
               | report DIR... | list [DIR...]
       Each of those has its own --help.

Examples:
  rltrain env=my_module:MyEnv                      your own env, with settings chosen for it
  rltrain agent=rainbow env=LunarLander-v3         train, with this pair's tuned preset
  rltrain env=open_spiel:leduc_poker               several agents, from OpenSpiel or PettingZoo
  rltrain agent=sac env=Pendulum-v1 agent.lr=3e-4  change any setting
  rltrain experiment.yaml seed=2                   take the settings from a file
  rltrain -m agent=dqn,rainbow seed=1,2,3          one run for each combination
  rltrain resume=runs/NAME                         go on from the newest snapshot
  rltrain agent=c51 --cfg job                      print every setting, and do not train

Choices:
{choices}

Common settings:
  seed, device (auto, cpu, cuda, cuda:N, mps), compile (auto, true, false), run_dir, init_from,
  preset (auto, none), trainer.total_steps, trainer.max_minutes, trainer.stop_at_return,
  agent.lr, agent.gamma, agent.batch_size, network.hidden, buffer.capacity, env.num_envs,
  trainer.objective, trainer.baselines, trainer.trackers, eval_env.kwargs.NAME, data.path

Options:
  -m, --multirun     sweep over comma-separated values; hydra/launcher=joblib runs jobs side by side,
                     and hydra/sweeper=optuna searches ranges
  --config-dir DIR   look for your own YAML files in DIR/agent/, DIR/env/ and so on
  --config-name NAME start from the whole config DIR/NAME.yaml, such as a study's best.yaml
  --cfg job          print the config; --package KEY prints a part, --resolve fills in ${{...}}
  --version          print the version

Exit status: 0 finished, 1 failed while running, 2 a mistake in the input, 128+N stopped by signal N."""


def help_text(composer: Composer) -> str:
    groups = ("agent", "agent/head", "agent/optimizer", "buffer", "network", "trainer")
    choices = {group: ", ".join(composer.options(group)) for group in groups}
    tuned = sorted(
        {name.partition("/")[2] for name in composer.presets() if name.partition("/")[0] not in CHOOSERS} - {"general"}
    )
    choices["env"] = f"any registered id, or MODULE:CLASS. There are presets for {', '.join(tuned)}"
    lines = [
        textwrap.fill(text, 100, initial_indent=f"  {group:<17}", subsequent_indent=" " * 19, break_on_hyphens=False)
        for group, text in choices.items()
    ]
    return TEXT.format(choices="\n".join(lines))
