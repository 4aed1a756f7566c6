import pytest
import torch
from safetensors.torch import load_file

import rltrain
from tests.helpers import AVERAGED, make_agent, quirk, tensors, tiny

ENCODER = "network.encoder._target_=tests.encoders."


def part(state, suffix):
    return [tensor for name, tensor in state.items() if name.endswith(suffix)]


def test_pretrained_weights_are_not_initialized_again():
    state = make_agent("agent=ppo", ENCODER + "Pretrained").state_dict()
    assert {value for tensor in part(state, "encoders.0.2.weight") for value in tensor.flatten()[:1].tolist()} == {
        torch.tensor(0.7).item()
    }


@pytest.mark.parametrize("agent", ["dqn", "sac", "ppo"])
@pytest.mark.parametrize("optimizer", ["agent.optimizer=adamw", "agent.optimizer._target_=torch.optim.AdamW"])
def test_frozen_parts_never_move(agent, optimizer):
    words = ENCODER + "Pretrained", optimizer, "agent.optimizer.weight_decay=0.1", *[AVERAGED] * (agent == "dqn")
    state = tensors(rltrain.train(*tiny(agent, steps=60), *words).run_dir)
    assert all((tensor == 0.3).all() for tensor in part(state, "encoders.0.0.weight"))
    assert not any(tensor.any() for tensor in part(state, "running_mean"))
    assert all((tensor != 0.7).any() for tensor in part(state, "encoders.0.2.weight"))


@pytest.mark.parametrize("agent", ["sac", "td3", "ppo"])
def test_batch_norm_acts_on_one_observation(agent):
    run_dir = rltrain.train(*tiny(agent, steps=60), ENCODER + "Normed", "env.num_envs=1").run_dir
    assert all(tensor.any() for tensor in part(tensors(run_dir), "running_mean"))


def test_targets_and_averages_follow_batch_norms_statistics():
    run_dir = rltrain.train(*tiny(), ENCODER + "Normed", "agent.tau=1", "agent.average_rate=1").run_dir
    online, *followers = part(tensors(run_dir), "running_var")
    assert [torch.equal(online, follower) for follower in followers] == [True, True]
    assert (online != 1).all()
    assert len(part(load_file(run_dir / "best/agent.safetensors"), "running_var")) == 2


@pytest.mark.parametrize(
    ("how", "notice"),
    [
        ("attribute", "keeps state in Python (calls)"),
        ("global", "keeps state in Python"),
        ("random", "draws random numbers outside torch"),
    ],
)
def test_an_encoder_that_works_outside_torch_runs_eager(how, notice, capsys):
    result = rltrain.train(*quirk("Lamps", steps=30), ENCODER + "Impure", f"+network.encoder.how={how}", "compile=true")
    assert result.summary["backend"] == "eager"
    assert capsys.readouterr().out.count(f"Warning: The encoder {notice}") == 1
