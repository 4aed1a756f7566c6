import hashlib
import json
import re
from pathlib import Path

import pytest
import yaml

import rltrain
from rltrain import UsageError
from rltrain.config import saved, trees
from tests.helpers import ROOT, snapshots, tiny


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
        ("agent._target_", "rltrain.jobs.job.shutil.which", rltrain.load_policy),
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
    edit_manifest(snapshots(run_dir)[-1], lambda manifest: manifest.update(format=2, files=None))
    for attempt in (lambda: rltrain.train(f"resume={run_dir}"), lambda: rltrain.load_policy(run_dir)):
        with pytest.raises(UsageError, match=r"format version 2.*Upgrade rltrain"):
            attempt()


def test_the_built_in_parts_are_exactly_those_in_conf():
    text = "".join(path.read_text() for path in (ROOT / "conf").rglob("*.yaml") if "hydra" not in path.parts)
    assert set(re.findall(r"_target_: (\S+)", text)) == saved.BUILT_IN
