"""A small decision tree that imitates a policy, fitted by DAgger (Ross et al., 2011) and chosen by how it plays."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from rltrain.agents import Policy
from rltrain.explanations import states
from rltrain.measures import Measures, limits
from rltrain.policies.stage import Stage
from rltrain.randomness.seeds import Stream
from rltrain.spaces import Spaces, names
from rltrain.spaces.recall import Recall
from rltrain.types import Array, Observation, State

ROUNDS = 12
FINALISTS = 4
MOST_ROWS = 30_000
MOST_CATEGORIES = 64  # One with more is split like a number.
DIGITS = 3  # Numbers are rounded to this many digits of their input's spread, or of their action's range.
STEP = "step of the episode"


class Question(NamedTuple):
    element: names.Element | None  # None for the step's number.
    category: int | None = None  # It asks for this one, and not for a threshold.


class Tree:
    """Its thresholds are rounded as they are shown, so the tree that people read is the one that plays."""

    def __init__(self, questions: Sequence[Question], spaces: Spaces, rows: Array, targets: Array, leaves: int) -> None:
        self._questions = questions
        self._spaces = spaces
        centre = rows.mean(0)  # Scikit-learn compares in float32.
        options = {"max_leaf_nodes": leaves} if leaves > 1 else {"min_samples_split": len(rows) + 1}
        fitted = DecisionTreeRegressor(random_state=0, **options).fit(rows - centre, targets).tree_
        self._children = np.stack([fitted.children_left, fitted.children_right], 1)
        self._asked = fitted.feature.clip(0)
        digits = DIGITS - np.ceil(np.log10(np.maximum(rows.std(0), 1e-30))).astype(int)
        exact = (fitted.threshold + centre[self._asked]).tolist()
        self._thresholds = np.array([round(x, int(digits[asked])) for x, asked in zip(exact, self._asked, strict=True)])
        self._answers = fitted.value[:, :, 0]
        self._shares = fitted.n_node_samples / len(rows)

    def act(self, rows: Array, obs: Observation[Array]) -> Array:
        nodes = np.zeros(len(rows), int)
        while (is_inner := self._children[nodes, 0] >= 0).any():
            is_above = rows[np.arange(len(rows)), self._asked[nodes]] > self._thresholds[nodes]
            nodes = np.where(is_inner, self._children[nodes, is_above.astype(int)], nodes)
        return self._action(self._answers[nodes], obs.mask, self._spaces.bounds_in(obs.leaves))

    def described(self, node: int = 0) -> State:
        """A question with a branch for each answer, or an action. Branches that do the same are merged."""
        if self._children[node, 0] < 0:
            return {"action": self._shown(self._answers[node]), "share": float(self._shares[node])}
        below, above = map(self.described, self._children[node])
        if "action" in below and below["action"] == above.get("action"):
            return below | {"share": float(self._shares[node])}
        element, category = self._questions[self._asked[node]]
        name = STEP if element is None else element.name
        if element is None or category is None:
            return {"input": name, "at_most": float(self._thresholds[node]), "then": below, "otherwise": above}
        return {"input": name, "equals": element.label(category), "then": above, "otherwise": below}

    def _action(self, answers: Array, mask: Array | None, within: Array | None) -> Array:
        actions = self._spaces.actions
        options = sum(actions.sizes)
        action = actions.blank(len(answers))
        if options:
            scores = np.split(
                np.where(True if mask is None else mask, answers[:, :options], -1), actions.offsets[1:], 1
            )
            action[:, : len(actions.sizes)] = np.stack([own.argmax(1) for own in scores], 1)
        if actions.low:
            action[:, len(actions.sizes) :] = actions.amounts_for(self._amounts(answers), within)
        return action

    def _amounts(self, answers: Array) -> Array:
        centre, radius, _, _ = self._spaces.actions.scaling
        unit = 10 ** (np.ceil(np.log10(np.where(radius > 0, radius, 1))) - DIGITS)
        return np.round((centre + radius * answers[..., sum(self._spaces.actions.sizes) :]) / unit) * unit

    def _shown(self, answer: Array) -> dict[str, Any]:
        actions = self._spaces.actions
        row = self._action(answer[None], None, None)[0]
        row = np.concatenate([row[: len(actions.sizes)] + np.array(actions.starts), self._amounts(answer)])
        shown = {}
        for element in names.outputs(actions):
            value = row[actions.parts[element.array].columns][element.index]
            shown[element.name] = element.label(value) if element.values else float(f"{value + 0.0:.12g}")
        return shown


class Imitator:
    def __init__(self, stage: Stage, policy: Policy, recall: Recall | None, elements: Sequence[names.Element]) -> None:
        self._stage = stage
        self._policy = policy
        self._recall = recall
        self._spaces = stage.evaluator.spaces
        self._questions = [question for element in elements for question in _questions(element)]
        if recall is not None:
            self._questions.append(Question(None))
        self._rows: list[Array] = []
        self._targets: list[Array] = []

    def fit(self, most_leaves: int) -> Tree:
        """The best on episodes that have no part in the report. Of several that play alike, it is the smallest."""
        count = max(self._stage.evaluator.episodes // 2, 2)
        self.play(None, 0, count)
        tried: list[tuple[Measures, Tree]] = []
        sizes = itertools.cycle([most_leaves, most_leaves, max(most_leaves // 2, 1)])
        for number, size in enumerate(itertools.islice(sizes, ROUNDS), 1):
            tree = self.grown(size, number)
            tried.append((self.play(tree, number * count, count), tree))
        best = sorted(tried, key=lambda pair: self._rank(pair[0]))[:FINALISTS]
        finals = [(self.play(tree, (ROUNDS + 1) * count, 4 * count), tree) for _, tree in best]
        leader = min((played for played, _ in finals), key=self._rank)
        alike = [
            (leaf_count(tree.described()), self._rank(played), number)
            for number, (played, tree) in enumerate(finals)
            if played is leader
            or (self._rank(played)[0] <= self._rank(leader)[0] and np.mean(played.returns) >= np.mean(leader.returns))
        ]
        return finals[min(alike)[2]][1]

    def grown(self, leaves: int, seed: int = 0) -> Tree:
        rows, targets = np.concatenate(self._rows), np.concatenate(self._targets)
        some = np.random.default_rng(seed).integers(len(rows), size=min(len(rows), MOST_ROWS))
        return Tree(self._questions, self._spaces, rows[some], targets[some], leaves)

    def score(self, tree: Tree) -> Measures:
        """On the episodes that the policy was scored on."""
        return self._stage.measures(self._stage.evaluator(lambda obs: self._step(tree, obs, learns=False)))

    def play(self, tree: Tree | None, first: int, count: int) -> Measures:
        """The policy says what it would have done in each state."""
        evaluator = dataclasses.replace(self._stage.evaluator, stream=Stream.TREE_EPISODES, first=first, episodes=count)
        return self._stage.measures(evaluator(lambda obs: self._step(tree, obs, learns=True)))

    def _step(self, tree: Tree | None, obs: Observation[Array], learns: bool) -> tuple[Array, Array | None]:
        rows = np.column_stack([self._answer(question, obs) for question in self._questions]).astype(float)
        if learns:
            action = self._policy.greedy(obs)[0]
            self._rows.append(rows)
            self._targets.append(self._target(action, obs))
        if tree is not None:
            action = tree.act(rows, obs)
        return action, None if self._recall is None else self._recall.remember(self._recall.show(obs), action, None)

    def _answer(self, question: Question, obs: Observation[Array]) -> Array:
        if question.element is None:
            assert obs.memory is not None
            return obs.memory[:, 0]
        values = states.value_of(question.element, obs, self._spaces)
        return values if question.category is None else values == question.category

    def _target(self, action: Array, obs: Observation[Array]) -> Array:
        """Each choice as a one-hot code, and each amount as a share of its space's whole range."""
        actions = self._spaces.actions
        codes = [action[:, [choice]] == np.arange(size) for choice, size in enumerate(actions.sizes)]
        amounts = action[:, len(actions.sizes) :]
        if (within := self._spaces.bounds_in(obs.leaves)) is not None:
            amounts = actions.amounts_for(actions.within(amounts, within), None)
        return np.concatenate([*codes, amounts.clip(-1, 1) if actions.bounded else amounts], 1, dtype=float)

    def _rank(self, played: Measures) -> tuple[float, float]:
        return max(limits.worst_excess(self._stage.limits, played), 0.0), -float(np.mean(played.returns))


def leaf_count(node: State) -> int:
    return 1 if "action" in node else leaf_count(node["then"]) + leaf_count(node["otherwise"])


def _questions(element: names.Element) -> Iterator[Question]:
    if 0 < len(element.values) <= MOST_CATEGORIES:
        yield from (Question(element, value) for value in element.values)
    else:
        yield Question(element)
