"""The Python interface: train, and use what was trained."""

import contextlib
import inspect
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium as gym

from rltrain.config import experiments, spelling
from rltrain.config.compose import Composer
from rltrain.envs.games.factory import GameFactory
from rltrain.envs.making import objects
from rltrain.envs.making.baselines import Rule
from rltrain.errors import UsageError, did_you_mean, needing_extra
from rltrain.jobs.running import run_job
from rltrain.jobs.trained import Trained
from rltrain.policies.evaluation import evaluate_policy
from rltrain.policies.playing import TrainedPolicy
from rltrain.policies.stage import Episodes, Request
from rltrain.policies.teams import GamePolicy
from rltrain.reports.result import Result
from rltrain.runs.snapshots import which_policy
from rltrain.system.paths import absolute

AnyPath = str | PathLike[str]
Baseline = AnyPath | Rule

PERMISSION = "trust_code=True"


def train(
    *overrides: AnyPath,
    env: Any = None,
    config: Mapping[str, Any] | None = None,
    callbacks: Sequence[Any] = (),
    config_dir: AnyPath | None = None,
    trust_code: bool = False,
    **unknown: Any,
) -> Result:
    """Run one job, given the words of its command line. They win over `config`, which holds nested settings.

    `env` is an id, a Gymnasium env, or a class or function that makes one. Raises `UsageError` for a mistake in the
    arguments, `TrainingError` for a failure while running, and `Interrupted`, a kind of `KeyboardInterrupt`, once a
    signal has stopped the run with a snapshot.
    """
    for name, value in unknown.items():
        hint = did_you_mean(name, ["env", "config", "callbacks", "config_dir", "trust_code"])
        raise UsageError(
            f"train takes no {name}=.{hint or f' Settings go in config=, as in { ({name: value})!r:.80}.'}"
        )
    if not isinstance(config, Mapping | None):
        raise UsageError(f"config= takes a dict of settings, not {config!r:.80}. Give a file as a positional argument.")
    if not isinstance(callbacks, list | tuple | None):
        raise UsageError("callbacks= takes a list. Write callbacks=[my_callback].")
    composer = Composer(None if config_dir is None else _path(config_dir))
    words = [*spelling.words_of(config or {}, composer.is_group), *_words(overrides)]
    if trust_code:
        words.append("trust_code=true")
    with _with_env(env, words) as words, experiments.expanded(composer, words) as words:
        return Result(*run_job(composer, composer.parse(words), callbacks or ()))


def evaluate(
    path: AnyPath,
    *overrides: str,
    episodes: Episodes = 100,
    seed: int = 0,
    env: Any = None,
    best: bool = False,
    last: bool = False,
    sample: bool = False,
    baseline: Baseline | Sequence[Baseline] | None = None,
    trace: AnyPath | None = None,
    video: AnyPath | None = None,
    video_episodes: int = 1,
    trust_code: bool = False,
    **unknown: Any,
) -> dict[str, Any]:
    """The fields of `rltrain evaluate --json`. `env` is as for `train`, and a baseline may be a function itself."""
    _refuse_unknown(evaluate, unknown)
    trained = Trained(_path(path), which_policy(best, last), trust_code, PERMISSION)
    with _with_env(env, _words(overrides)) as words:
        request = Request(
            words=words,
            episodes=episodes,
            seed=seed,
            sample=sample,
            baselines=_rules(baseline),
            trace=None if trace is None else _path(trace),
            video=None if video is None else _path(video),
            video_episodes=video_episodes,
        )
        return json.loads(json.dumps(evaluate_policy(trained, request)))


def explain(
    path: AnyPath,
    *overrides: str,
    output: AnyPath | None = None,
    episodes: Episodes | None = None,
    seed: int = 0,
    leaves: int = 8,
    env: Any = None,
    best: bool = False,
    last: bool = False,
    baseline: Baseline | Sequence[Baseline] | None = None,
    trust_code: bool = False,
    **unknown: Any,
) -> dict[str, Any]:
    """The fields of `rltrain explain --json`. The page is written only if there is an `output`."""
    _refuse_unknown(explain, unknown)
    with needing_extra("report", "explain"):
        from rltrain.explanations.writing import write_explanation
    trained = Trained(_path(path), which_policy(best, last), trust_code, PERMISSION)
    page = None if output is None else _path(output)
    with _with_env(env, _words(overrides)) as words:
        facts = write_explanation(
            trained, page, words=words, episodes=episodes, seed=seed, baselines=_rules(baseline), leaves=leaves
        )
    return json.loads(json.dumps(facts))


def load_policy(
    path: AnyPath,
    *,
    best: bool = False,
    last: bool = False,
    device: str = "cpu",
    seed: int | None = None,
    trust_code: bool = False,
) -> TrainedPolicy | GamePolicy:
    """A run's chosen policy, or a snapshot's own. `last` gives a run's newest weights, and `best` its `best/`."""
    trained = Trained(_path(path), which_policy(best, last), trust_code, PERMISSION)
    return TrainedPolicy(trained, device, seed) if trained.game is None else GamePolicy(trained, device, seed)


def load_env(path: AnyPath, *, trust_code: bool = False, **kwargs: Any) -> Any:
    """A new env with a run's id, arguments and wrappers. `kwargs`, such as `render_mode`, go to `gymnasium.make`.

    For a game, it is the PettingZoo or Gymnasium env, or OpenSpiel's game.
    """
    trained = Trained(_path(path), "chosen", trust_code, PERMISSION)
    factory = trained.env_factory()
    return factory.make(**kwargs) if trained.game is None else GameFactory.of(factory).make_table(**kwargs).env


def write_data(
    path: AnyPath,
    episodes: Iterable[Mapping[str, Any]],
    observation_space: gym.Space[Any],
    action_space: gym.Space[Any],
) -> None:
    """Write a Minari data set for `data.path`, into a new directory.

    An episode has `observations`, `actions` and `rewards`, with one observation more than the others. It may have
    `terminated`, which is true if it ended in a final state, and `infos`, with an `action_mask` for each observation.
    """
    with needing_extra("data", "write_data"):
        from rltrain.data.writing import write_episodes
    write_episodes(_path(path), episodes, observation_space, action_space)


def _refuse_unknown(function: Callable[..., Any], unknown: Iterable[str]) -> None:
    for name in unknown:
        known = inspect.signature(function).parameters.keys() - {"path", "overrides", "unknown"}
        raise UsageError(f"{function.__name__} takes no {name}=.{did_you_mean(name, sorted(known))}")


def _path(path: Any) -> Path:
    if not isinstance(path, str | PathLike):
        raise UsageError(f"A path is needed, such as result.run_dir, and not {path!r:.80}.")
    return absolute(path)


def _words(overrides: Sequence[Any]) -> list[str]:
    for word in overrides:
        if not isinstance(word, str | PathLike):
            raise UsageError(
                f'Each setting is text, such as "agent.lr=1e-3", and not {word!r:.80}. Give an env as env=, a dict as '
                "config=, and a list of words with a * before it."
            )
    return list(map(str, overrides))


@contextlib.contextmanager
def _with_env(env: Any, words: list[str]) -> Iterator[list[str]]:
    if env is None:
        yield words
        return
    for word in words:
        if word.startswith(("env=", "env.id=")):
            raise UsageError(f"The env is given twice, as env= and in {word}. Leave one out.")
    with objects.named(env) as env_id:
        yield [f"env={spelling.spell_value('env', env_id)}", *words]


def _rules(baseline: Any) -> dict[str, str | Rule]:
    rules: dict[str, str | Rule] = {}
    if baseline is None:
        return rules
    for one in baseline if isinstance(baseline, list | tuple) else [baseline]:
        one = str(one) if isinstance(one, PathLike) else one
        if not (isinstance(one, str) or callable(one)):
            raise UsageError(f'A baseline is "random", "MODULE:FUNCTION", a run or a function, and not {one!r:.80}.')
        name = one if isinstance(one, str) else getattr(one, "__name__", type(one).__name__)
        rules[f"{name} {len(rules) + 1}" if name in rules else name] = one
    return rules
