import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rltrain
from rltrain.cli import main
from tests.helpers import AGENTS, AVERAGED, ROOT, kind_of, tiny

onnxruntime = pytest.importorskip("onnxruntime")


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        *((agent, []) for agent in AGENTS),
        *((agent, [AVERAGED]) for agent in ("rainbow", "sac")),
        ("sac", ["network=residual", "network.memory=gru"]),
    ],
)
def test_every_agent_plays_without_torch_or_rltrain(agent, words):
    env_id = {"DQN": "LunarLander-v3", "PPO": "Taxi-v4", "PQN": "Taxi-v4", "MMD": "Taxi-v4"}.get(
        kind_of(agent), "Pendulum-v1"
    )
    words = [*tiny(agent, env_id), *words, f"agent.normalize_observations={env_id != 'Taxi-v4'}"]
    rltrain.train(*words, "agent.lr=0.02", "run_dir=run")
    assert main(["export", "run", "--output", "policy.onnx"]) == 0
    program = (
        f"import runpy, sys; play = runpy.run_path({str(ROOT / 'docs/examples/play_onnx.py')!r})['play'];"
        f"print([action.tolist() for action in play('policy.onnx', {env_id!r}, seed=3)[1]]);"
        "assert not {'torch', 'rltrain'} & set(sys.modules)"
    )
    actions = json.loads(subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout)
    policy, env = rltrain.load_policy("run"), rltrain.load_env("run")
    observation, info = env.reset(seed=3)
    assert len(actions) > 30
    for action in actions:
        assert policy.act(observation, info.get("action_mask")) == pytest.approx(action, abs=1e-4)
        observation, *_, info = env.step(np.array(action, np.float32) if isinstance(action, list) else action)


@pytest.mark.parametrize(("agent", "actions"), [("ppo_lstm", "multi_discrete"), ("sac", "float64")])
def test_nested_inputs_and_images_in_a_batch(agent, actions, capsys):
    words = f"env.kwargs={{observations:nested,actions:{actions}}}", "env.frame_stack=2", "agent.lr=0.02", "run_dir=run"
    rltrain.train(*tiny(agent, "tests.tasks:Spaced-v0"), *words)
    assert main(["export", "run", "--output", "policy.onnx"]) == 0
    assert "FrameStackObservation" in capsys.readouterr().out
    assert str(ROOT).encode() not in Path("policy.onnx").read_bytes()
    session = onnxruntime.InferenceSession("policy.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["env_wrappers"])[0]["stack_size"] == 2

    policy, env = rltrain.load_policy("run"), rltrain.load_env("run", trust_code=True)
    batch = [env.reset(seed=seed)[0] for seed in range(5)]
    feed = {
        "observation.eye": np.array([o["eye"] for o in batch]),
        "observation.body.0": np.array([o["body"][0] for o in batch]),
        "observation.body.1.x": np.array([o["body"][1]["x"] for o in batch]),
    } | ({"memory": np.zeros((5, 16), np.float32)} if agent == "ppo_lstm" else {})
    for observation, action in zip(batch, session.run(["action"], feed)[0], strict=True):
        policy.reset()
        assert env.action_space.contains(action)
        assert action == pytest.approx(policy.act(observation), abs=1e-4)


@pytest.mark.parametrize("agent", ["sac", "ppo"])
def test_a_nested_action_has_an_output_for_each_part(agent):
    rltrain.train(*tiny(agent), "env=tests.tasks:Order", "env.kwargs.masked=true", "agent.lr=0.02", "run_dir=run")
    assert main(["export", "run", "--output", "policy.onnx"]) == 0
    mask = np.array([0, 1, 0, 1, 1, 1, 1], bool)
    feed = {"observation": np.float32([[1]]), "action_mask": mask[None]}
    names = ["action.litres", "action.more.0", "action.more.1"]
    litres, mode, switches = (x[0] for x in onnxruntime.InferenceSession("policy.onnx").run(names, feed))
    action = rltrain.load_policy("run").act([1], mask)
    assert (mode, switches.tolist()) == (1, action["more"][1].tolist())
    assert litres == pytest.approx(action["litres"], rel=1e-4)


def test_a_graph_that_acts_differently_is_not_written(monkeypatch, capsys):
    from rltrain.exports.graph import Deployed

    rltrain.train(*tiny(), "run_dir=run")
    forward = Deployed.forward
    monkeypatch.setattr(Deployed, "forward", lambda self, *parts: (1 - forward(self, *parts)[0],))
    Path("policy.onnx").write_text("an earlier export")
    assert main(["export", "run"]) == 1
    assert "only 0 of 256" in capsys.readouterr().err
    assert Path("policy.onnx").read_text() == "an earlier export"


def test_the_file_has_names_no_float64_and_only_the_wrappers_that_matter(capsys):
    import onnx

    names = (
        "tests.plants.Bonus",
        "gymnasium.wrappers.RecordEpisodeStatistics",
        "gymnasium.wrappers.FlattenObservation",
    )
    wrappers = [{"_target_": name} for name in names]
    env = {"wrappers": wrappers, "action_names": ["torque"], "observation_names": ["x", "y", "speed"]}
    rltrain.train(*tiny("sac"), "run_dir=run", config={"env": env})
    capsys.readouterr()
    assert main(["export", "run"]) == 0
    assert re.findall(r"_target_\": \"(.*)\"", capsys.readouterr().out) == [names[2]]
    model = onnx.shape_inference.infer_shapes(onnx.load("policy.onnx"))
    facts = {x.key: json.loads(x.value) for x in model.metadata_props if x.key != "env_id"}
    assert (facts["env_wrappers"], facts["action_names"]) == (wrappers[2:], ["torque"])
    assert facts["observation_names"] == ["x", "y", "speed"]
    assert onnx.TensorProto.DOUBLE not in [value.type.tensor_type.elem_type for value in model.graph.value_info]
    assert (model.ir_version, model.opset_import[0].version) == (8, 18)
    assert main(["export", "run", "--opset", "21"]) == 0
    assert onnx.load("policy.onnx").opset_import[0].version == 21
