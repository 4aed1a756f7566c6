"""The networks for sets and graphs, against reordered, padded and naive versions."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from rltrain.networks.sets import Messages
from rltrain.spaces import Misfit, leaves_of
from rltrain.types import Observation
from tests.helpers import make_trainer

ORDER = np.array([2, 0, 3, 1])


def outputs_for(agent, items, room):
    own = agent.spaces.with_rooms(dict.fromkeys(agent.spaces.rooms, room))
    obs = Observation(tuple(leaf[None] for leaf in own.read({"items": items, "time": [1.0]})))
    features = agent.policy.featurizer(agent.policy.tensors(obs).leaves)
    net = agent.policy.nets[0] if hasattr(agent.policy, "nets") else agent.policy.net
    outputs = net(features)
    return (outputs[0, :, None] if hasattr(agent.policy, "nets") else agent.policy.per_action(outputs)[0]).detach()


@pytest.mark.parametrize("form", ["stacked", "graph"])
@pytest.mark.parametrize("agent", ["ppo", "rainbow", "iqn agent.dueling=true"])
def test_reordering_reorders_the_outputs_and_padding_changes_none(agent, form):
    with make_trainer(
        *f"agent={agent}".split(), "env=tests.things:Largest", f"env.kwargs.form={form}", "preset=none"
    ) as trainer:
        agent = trainer.learner.agent
    rng = np.random.default_rng(0)
    sizes, kinds, links = rng.random((4, 2)), rng.integers(1, 4, 4), rng.integers(4, size=(4, 2))
    first, second = {"size": sizes, "kind": kinds}, {"size": sizes[ORDER], "kind": kinds[ORDER]}
    if form == "graph":
        first = spaces.GraphInstance(kinds, sizes, links)
        second = spaces.GraphInstance(kinds[ORDER], sizes[::-1], np.argsort(ORDER)[links[::-1]])
    full, reordered, padded = outputs_for(agent, first, 4), outputs_for(agent, second, 4), outputs_for(agent, first, 9)
    assert full.std(0).min() > 1e-6
    torch.testing.assert_close(reordered, full[ORDER], rtol=1e-4, atol=1e-6)
    torch.testing.assert_close(padded[:4], full, rtol=1e-4, atol=1e-6)


def test_messages_are_those_of_a_loop_over_the_edges():
    torch.manual_seed(0)
    layer, codes = Messages(3, 1), torch.randn(1, 3, 3)
    edges = torch.tensor([[[1, 0, 1, 0.5], [1, 2, 1, -1.0], [1, 1, 0, 2.0], [0, 0, 0, 0.0]]])
    heard = []
    for way, (source, target) in enumerate([(1, 2), (2, 1)]):
        rows = []
        for node in range(3):
            own = [edge for edge in edges[0] if edge[0] and edge[target] == node]
            said = [
                (layer.from_nodes[way](codes[0, int(x[source])]) + layer.from_edges[way](x[3:])).relu() for x in own
            ]
            rows.append(sum(said, torch.zeros(16)) / max(len(own), 1) ** 0.5)
        heard.append(torch.stack(rows))
    torch.testing.assert_close(layer(codes, edges)[0], layer.into(torch.cat(heard, -1)))


def test_all_elements_share_one_mean_and_padding_has_no_part_in_it():
    with make_trainer("agent=ppo", "env=tests.things:Largest", "env.kwargs.form=box") as trainer:
        agent = trainer.learner.agent
    rows = [agent.spaces.read({"items": items, "time": [0.0]}) for items in ([[1, 10], [2, 20]], [[6, 60]], [])]
    agent.units.measure(tuple(map(np.array, zip(*rows, strict=True))), at_once=True)
    assert agent.policy.featurizer.mean.tolist() == [0, 3, 30]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (spaces.GraphInstance(np.ones((2, 2)), np.zeros(1), np.array([[0, 2]])), "node numbers from 0 to 1"),
        (spaces.GraphInstance(np.ones((2, 2)), np.zeros(2), np.array([[0, 1]])), "differ in length"),
        (spaces.GraphInstance(np.ones((2, 2)), np.array([5]), np.array([[0, 1]])), "holds 5, outside"),
        (spaces.GraphInstance(np.ones((2, 3)), None, None), r"shape \(3,\)"),
    ],
)
def test_a_graph_that_does_not_fit_is_named(value, message):
    with pytest.raises(Misfit, match=message):
        [leaf.read(value) for leaf in leaves_of(spaces.Graph(spaces.Box(0, 1, (2,)), spaces.Discrete(2)))]
