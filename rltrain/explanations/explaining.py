"""Playing all that an explanation needs."""

import dataclasses
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from rltrain.agents import Policy
from rltrain.envs.making.tape import Taped
from rltrain.envs.trials.copies import keeps_to_np_random
from rltrain.errors import UsageError
from rltrain.explanations import importance, states, trees
from rltrain.jobs.trained import Trained
from rltrain.measures import RANDOM, RETURN, Measures, limits
from rltrain.policies.stage import Setup, Stage, staged
from rltrain.policies.visits import Visits
from rltrain.spaces import Spaces, names
from rltrain.training.evaluation import Evaluator, Rival
from rltrain.types import NO_ENV, Array, Observation, State

STEPS = 160_000  # The default number of episodes is about what takes this many in all.
USUAL_EPISODES = 5, 100
MOST_RESPONSES = 4
MOST_ASKED = 12  # The inputs that a tree may ask about.
FAITHFUL = 0.9  # A tree that keeps this share of what the policy gains on a constant action is a good stand-in.


class Shown(NamedTuple):
    """An episode, as each player played it."""

    number: int
    players: dict[str, Taped]


@dataclass
class Explanation:
    facts: State  # What `--json` prints.
    spaces: Spaces
    episodes: dict[str, Shown]  # The typical one and the worst.
    responses: list[importance.Response]
    limits: limits.Limits


def explain_policy(trained: Trained, setup: Setup, has_count: bool, most_leaves: int) -> Explanation:
    """Without `has_count`, the number of episodes follows from their length."""
    if trained.config["env"]["id"] == NO_ENV and not any(word.startswith(("env=", "env.id=")) for word in setup.words):
        raise UsageError("An explanation needs episodes to play, and this run has no env. Add env=ID.")
    policy = trained.policy()
    named = setup.baselines or {name: name for name in trained.find_baselines()}
    with staged(trained, dataclasses.replace(setup, baselines=named), policy.memory_size, recalls=True) as stage:
        evaluator = stage.evaluator
        inputs = importance.inputs_of(evaluator.spaces)
        if not (evaluator.is_hardware or evaluator.factory.is_stock):
            evaluator.factory = evaluator.factory.changed(keeps_to_np_random=keeps_to_np_random(evaluator.factory))
        if not has_count and not evaluator.is_hardware:
            evaluator.episodes = _affordable(evaluator, policy, len(inputs))
        if not (named or evaluator.is_hardware):
            evaluator.baselines = {RANDOM: None}
        visits = Visits()

        def watched(obs: Observation[Array]) -> tuple[Array, Array | None]:
            visits.add(obs)
            return policy.greedy(obs)

        own, taped = stage.taping(lambda taping: taping(watched))
        rivals = {name: _baseline(stage, name) for name in evaluator.baselines}
        visited = visits.joined()
        facts: State = {"env_id": evaluator.factory.id, "step": trained.step, "episodes": evaluator.episodes}
        facts |= _scores(stage, own) | {"importance": [], "tree": None, "left_out": []}
        facts["baselines"] = {name: limits.against(stage.limits, own, other) for name, (other, _) in rivals.items()}
        if evaluator.is_hardware:
            facts["left_out"].append("The env stands for hardware, so no input was scrambled, and no tree has played.")
        else:
            effects = [(importance.effect_of(x, stage, policy, visited, own), x) for x in inputs]
            effects.sort(key=lambda pair: -pair[0]["effect"])
            facts["importance"], inputs = map(list, zip(*effects, strict=True))
            if why := _why_no_tree(trained, inputs):
                facts["left_out"].append(why)
            else:
                facts["tree"] = _tree(stage, trained, policy, inputs, most_leaves, own)
    varying = [x.element for x in inputs if x.element and np.ptp(states.value_of(x.element, visited, evaluator.spaces))]
    responses = [importance.response_to(x, policy, visited, evaluator.spaces) for x in varying[:MOST_RESPONSES]]
    order = np.argsort(own.returns, kind="stable").tolist()
    shown = {"typical": order[len(order) // 2], "worst": order[0]}
    facts |= {f"{kind}_episode": {"number": n, "return": own.returns[n]} for kind, n in shown.items()}
    tapes = {"the policy": taped} | {name: episodes for name, (_, episodes) in rivals.items()}
    episodes = {kind: Shown(n, {name: tape[n] for name, tape in tapes.items()}) for kind, n in shown.items()}
    return Explanation(facts, evaluator.spaces, episodes, responses, stage.limits)


def _affordable(evaluator: Evaluator, policy: Policy, inputs: int) -> int:
    played = dataclasses.replace(evaluator, episodes=3)(policy.greedy)
    assert played is not None
    return int(np.clip(STEPS / (max(played.steps, 1) / 3) / (inputs + trees.ROUNDS + 10), *USUAL_EPISODES))


def _baseline(stage: Stage, name: str) -> tuple[Measures, list[Taped]]:
    rule = stage.evaluator.baselines[name]
    measures, episodes = stage.taping(partial(Evaluator.baseline, rule=rule))
    if not (rule is None or isinstance(rule, Rival)) and stage.evaluator.depth_of(rule):
        for episode in episodes:  # It plays beneath a wrapper, where the tape does not see its actions.
            episode.actions = []
    return measures, episodes


def _scores(stage: Stage, played: Measures) -> State:
    return played.summary() | {"confidence_interval": played.interval(RETURN)} | limits.standing(stage.limits, played)


def _why_no_tree(trained: Trained, inputs: list[importance.Input]) -> str | None:
    if trained.config["network"].get("memory"):
        return "There is no tree, because the policy has a recurrent memory, which a tree cannot imitate."
    if trained.spaces.sets:
        return "There is no tree, because the policy looks at sets, whose elements have no fixed places to ask about."
    if not all(x.element for x in inputs):
        return "There is no tree, because the policy looks at images or other large arrays."
    return None


def _tree(
    stage: Stage, trained: Trained, policy: Policy, inputs: list[importance.Input], most: int, own: Measures
) -> State:
    asked: list[names.Element] = [x.element for x in inputs[:MOST_ASKED] if x.element]
    imitator = trees.Imitator(stage, policy, trained.spaces.recall, asked)
    tree = imitator.fit(most)
    played = imitator.score(tree)
    floors = imitator.score(imitator.grown(1)), stage.measures(stage.evaluator(None))
    floor, score, best = (float(np.mean(x.returns)) for x in (max(floors, key=lambda x: sum(x.returns)), played, own))
    kept = 1.0 if score >= best else (score - floor) / (best - floor) if min(best, score) > floor else 0.0
    breaks_more = limits.worst_excess(stage.limits, played) > max(limits.worst_excess(stage.limits, own), 0)
    root = tree.described()
    return _scores(stage, played) | {
        "leaves": trees.leaf_count(root),
        "floor": floor,
        "share_kept": kept,
        "is_faithful": kept >= FAITHFUL and not breaks_more,
        "root": root,
    }
