import hashlib
import json
from pathlib import Path

import pytest
import yaml

import rltrain
from rltrain import UsageError
from rltrain.config import trees, trust
from rltrain.config.signatures import find_target
from tests.helpers import snapshots, tiny


@pytest.fixture
def snapshot(tmp_path):
    """A snapshot on its own, beside a module that leaves a mark when imported."""
    Path("marker.py").write_text("open('imported', 'w').close()")
    return snapshots(rltrain.train(*tiny(steps=60)).run_dir)[0].rename(tmp_path / "snapshot")


def edit_manifest(snapshot, change):
    manifest = json.loads((snapshot / "manifest.json").read_text())
    change(manifest)
    (snapshot / "manifest.json").write_text(json.dumps(manifest))


def edit_config(snapshot, key, value):
    config = yaml.safe_load((snapshot / "config.yaml").read_text())
    trees.put(config, key, value)
    config["trust_code"] = True  # A saved permission counts for nothing.
    data = yaml.safe_dump(config).encode()
    (snapshot / "config.yaml").write_bytes(data)
    edit_manifest(
        snapshot, lambda manifest: manifest["files"].update({"config.yaml": hashlib.sha256(data).hexdigest()})
    )


@pytest.mark.parametrize(
    ("key", "value", "loader"),
    [
        ("agent._target_", "marker.Agent", rltrain.load_policy),
        ("agent._target_", "rltrain.jobs.running.shutil.which", rltrain.load_policy),
        ("agent.lr", "${oc.env:HOME}", rltrain.load_policy),
        ("network.encoder._target_", "marker.Encoder", rltrain.load_policy),
        ("env.id", "marker:Env-v0", rltrain.load_env),
        ("env.wrappers", [{"_target_": "marker.Wrapper"}], rltrain.load_env),
        ("env.kwargs.deep", [{"er": {"_target_": "marker.f"}}], rltrain.load_env),
        ("trainer.callbacks", [{"_target_": "marker.Callback"}], None),
        ("trainer.actor_backend", "ray", None),
    ],
)
def test_foreign_code_needs_trust(snapshot, key, value, loader):
    edit_config(snapshot, key, value)
    with pytest.raises(UsageError, match="trust_code=true"):
        rltrain.train(f"resume={snapshot}")
    if loader:
        with pytest.raises(UsageError, match="trust_code=True"):
            loader(snapshot)
    assert not Path("imported").exists()


def test_yaml_cannot_build_objects(snapshot):
    data = b"agent: !!python/object/apply:marker.f []\n"
    (snapshot / "config.yaml").write_bytes(data)
    edit_manifest(
        snapshot, lambda manifest: manifest["files"].update({"config.yaml": hashlib.sha256(data).hexdigest()})
    )
    with pytest.raises(UsageError, match="line 1: not valid YAML"):
        rltrain.load_policy(snapshot, trust_code=True)
    assert not Path("imported").exists()


@pytest.mark.parametrize("name", ["../marker.py", "{here}/marker.py", "link"])
def test_a_manifest_cannot_point_outside(snapshot, name):
    (snapshot / "link").symlink_to(Path("marker.py").absolute())
    digest = hashlib.sha256(Path("marker.py").read_bytes()).hexdigest()
    edit_manifest(snapshot, lambda manifest: manifest["files"].update({name.format(here=Path.cwd()): digest}))
    with pytest.raises(UsageError, match="outside its directory"):
        rltrain.train(f"resume={snapshot}")


def test_a_newer_format_is_refused_and_not_fallen_back_from():
    run_dir = rltrain.train(*tiny()).run_dir
    for newest in (snapshots(run_dir)[-1], run_dir / "best"):
        edit_manifest(newest, lambda manifest: manifest.update(format=3, files=None))
    for attempt in (lambda: rltrain.train(f"resume={run_dir}"), lambda: rltrain.load_policy(run_dir)):
        with pytest.raises(UsageError, match=r"format version 3.*Upgrade rltrain"):
            attempt()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("trainer.callbacks", [{"_target_": "marker.Callback"}]),
        ("network.encoder._target_", "marker.Encoder"),
        ("agent.lr", "${oc.env:HOME}"),
        ("trainer.actor_backend", "ray"),
    ],
)
@pytest.mark.parametrize("record", [tiny(), [*tiny(), "trust_code=true"], None])
def test_a_repeated_command_does_not_trust_the_stored_config(key, value, record):
    Path("marker.py").write_text("open('imported', 'w').close()")
    path = rltrain.train(*tiny(), "run_dir=run").run_dir / "config.yaml"
    config = yaml.safe_load(path.read_text()) | {"command": record, "trust_code": True}
    trees.put(config, key, value)
    path.write_text(yaml.safe_dump(config))
    with pytest.raises(UsageError, match="trust_code=true"):
        rltrain.train(*tiny(), "trainer.total_steps=130", "run_dir=run")
    assert not Path("imported").exists()


@pytest.mark.parametrize(
    ("key", "value"),
    [("network.encoder._target_", "marker.Encoder"), ("agent.head._target_", "marker.H"), ("network.hidden", "${a}")],
)
def test_init_from_takes_no_code_from_its_source_without_trust(snapshot, key, value):
    edit_config(snapshot, key, value)
    with pytest.raises(UsageError, match="trust_code=true"):
        rltrain.train(f"init_from={snapshot}")
    assert not Path("imported").exists()


def test_every_part_of_the_release_stays_built_in():
    released = {
        "agents": "DQN SAC DDPG PPO",
        "buffers": "UniformReplay PrioritizedReplay Rollout",
        "envs": "EnvFactory Atari KeepFeatures",
        "networks": "Network ScalarHead CategoricalHead QuantileHead auto_encoder NatureCNN ImpalaCNN GridCNN",
        "optimizers": "Adam AdamW RMSprop SGD",
        "schedules": "Schedule",
        "training": "Settings",
    }
    for package, names in released.items():
        for name in names.split():
            assert f"rltrain.{package}.{name}" in trust.built_in()
            assert callable(find_target("part", f"rltrain.{package}.{name}"))
