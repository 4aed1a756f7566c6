"""Users' own classes declare their settings as the built-in ones do."""

import sys

import pytest

import rltrain
from rltrain import UsageError
from rltrain.config.declarations import Declarations
from rltrain.marks import Budget, Fixed, Inherited, Shapes
from tests.helpers import assert_same_run, compose, config_of, tiny, write

MINE = """
from __future__ import annotations
from typing import Annotated

from rltrain.agents import DQN
from rltrain.kernels import Kernel
from rltrain.marks import Fixed, IfMissing, Shapes


class Mine(DQN):
    def __init__(self, *, style: Annotated[int, Fixed], width: Annotated[int, Shapes] | None = None, NEWER
                 dueling: bool, note: NotDefinedAnywhere = None, **common):
        super().__init__(dueling=dueling, **common)
        self.kernel_count = sum(isinstance(value, Kernel) for value in vars(self).values())
        self.bonus = BONUS
        assert self.optimizer is not None

    def improve(self, batch, clock):
        return super().improve(batch._replace(reward=batch.reward + self.bonus), clock)
"""
WORDS = [*tiny(), "agent._target_=mine.Mine", "+agent.style=1"]


def release(newer="", bonus="0"):
    """Write a version of the user's module."""
    write("mine.py", MINE.replace("NEWER", newer).replace("BONUS", bonus))
    sys.modules.pop("mine", None)


@pytest.fixture(autouse=True)
def _first_version(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    release()


@pytest.mark.parametrize("word", ["agent.style=2", "+agent.width=3", "agent.dueling=true"])
def test_a_resume_may_not_change_a_users_fixed_key(word):
    rltrain.train(*WORDS, "run_dir=run")
    with pytest.raises(UsageError, match=f"A resume cannot change .*{word.strip('+').partition('=')[0]}"):
        rltrain.train("resume=run", word, trust_code=True)
    longer = rltrain.train("resume=run", "+agent.note=x", "trainer.total_steps=130", trust_code=True)
    assert longer.summary["steps"] == 130


def test_a_users_newer_key_gets_its_declared_value_in_an_older_run():
    whole = rltrain.train(*WORDS).run_dir
    early = whole / "snapshots/step-000000048"
    release("bonus: Annotated[float, IfMissing(0.0)],", bonus="bonus")
    resumed = rltrain.train(f"resume={early}", trust_code=True).run_dir
    assert_same_run(whole, resumed)
    assert config_of(resumed)["agent"]["bonus"] == 0
    assert config_of(rltrain.train(f"resume={early}", "agent.bonus=2", trust_code=True).run_dir)["agent"]["bonus"] == 2
    assert rltrain.load_policy(early, trust_code=True).act([0, 0, 0, 0]) in (0, 1)
    assert rltrain.train(*WORDS, f"run_dir={whole}", "trainer.total_steps=130").summary["steps"] == 130


def test_a_class_that_passes_no_settings_on_is_told_which_it_lacks():
    write("named.py", "from rltrain.agents import DQN\nclass Named(DQN):\n def __init__(self, *, lr): pass")
    with pytest.raises(UsageError, match=r"named\.Named has no setting agent\."):
        rltrain.train(*tiny(), "agent._target_=named.Named")


def test_init_from_takes_a_users_key_that_the_weights_depend_on():
    rltrain.train(*WORDS, "+agent.width=3", "run_dir=run")
    assert config_of(rltrain.train(*WORDS, "init_from=run").run_dir)["agent"]["width"] == 3
    with pytest.raises(UsageError, match=r"agent\.width is 3 there and 4 here"):
        rltrain.train(*WORDS, "init_from=run", "+agent.width=4")


@pytest.mark.parametrize(
    ("words", "keys"),
    [
        (
            "agent=rainbow",
            """seed network choices preset trainer.actors env._target_ env.id env.num_envs env.wrappers env.frame_stack
            env.action_mask env.atari buffer._target_ buffer.capacity agent.head._target_ agent.head.atoms
            agent.head.v_min agent.head.v_max agent._target_ agent.optimizer._target_ agent.dueling agent.noisy
            agent.noisy_sigma agent.noise_hold agent.average_rate agent.normalize_observations agent.reward_clip
            agent.reward_scale""",
        ),
        (
            "agent=sac agent.head=quantile",
            """agent.head.quantiles agent.twin_critics agent.actor_hidden agent.critic_hidden agent.learn_temperature
            agent.state_dependent_std agent.initial_std agent.min_std agent.max_std agent.temperature""",
        ),
        ("agent=ppo", "buffer.rollout_steps agent.shared_torso agent.initial_std agent.normalize_rewards"),
    ],
)
def test_what_the_release_fixed_stays_fixed(words, keys):
    declared = Declarations(compose(*words.split()))
    assert set(keys.split()) <= set(declared.keys(Fixed, Shapes, Inherited))
    assert len(declared.keys(Budget)) == 4


def test_a_temperature_that_is_not_learned_may_change():
    declared = Declarations(compose("agent=sac", "agent.learn_temperature=false"))
    assert "agent.temperature" not in declared.keys(Fixed)
