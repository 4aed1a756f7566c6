"""Settings that follow from other settings."""

from rltrain.config import trees
from rltrain.config.declarations import Declarations
from rltrain.config.files import ConfigFiles
from rltrain.config.layers import Layers, Origin
from rltrain.config.sources import family
from rltrain.config.trees import ABSENT
from rltrain.marks import RewardUnits

CHORES = ("trainer.log_every", "trainer.eval_every", "trainer.snapshot_every")
COPIES_PER_INTERVAL = 32


def fit_to_game(files: ConfigFiles, layers: Layers) -> None:
    """Give an Atari game its preprocessing and its protocol, however its id was set."""
    env = layers.draft.get("env")
    if (
        not isinstance(env, dict)
        or family(env_id := str(env.get("id"))) != "atari"
        or "env.atari" in layers.set_by_user
    ):
        return
    kwargs = env["kwargs"] if isinstance(env.get("kwargs"), dict) else {}
    if trees.get(layers.config, "env.atari") is None:
        if env.get("wrappers") or "frameskip" in kwargs:  # The user preprocesses it.
            return
        preprocessing = trees.leaves(files.read("env/atari"), "env")
        layers.add(Origin.SUITE, ((key, value) for key, value in preprocessing if key != "env.defaults"))
    if env_id.endswith("-v4"):  # These ids stand for the papers' protocol: no sticky actions, but random starts.
        noop_max = 0 if kwargs.get("obs_type") == "ram" else 30
        layers.add(Origin.SUITE, [("env.atari.sticky_actions", 0.0), ("env.atari.noop_max", noop_max)])


def choose_units(files: ConfigFiles, layers: Layers) -> dict[str, str]:
    """Scaled rewards need their own support and temperature. A value in the env's units needs unscaled ones.

    It gives the reason if it turned the scaling off.
    """
    if trees.get(layers.draft, "agent.scale_rewards") is not True:
        return {}
    if "agent.scale_rewards" not in layers.set_by_user and (keys := keys_in_reward_units(layers)):
        layers.add(Origin.DERIVED, [("agent.scale_rewards", False)])
        return {"rewards": f"automatic reward scaling is off, because you set {keys[0]} in the env's units"}
    scaled = trees.leaves(files.read("preset/scaled"))
    layers.add(Origin.DERIVED, ((key, value) for key, value in scaled if trees.get(layers.config, key) is not ABSENT))
    return {}


def space_out_chores(layers: Layers) -> None:
    """A large vector env would pass the usual intervals every few steps, and spend most of its time on the chores."""
    draft = layers.draft
    count = trees.get(draft, "env.num_envs")
    if trees.get(draft, "env.vector") is True and isinstance(count, int):
        usual = {key: trees.get(layers.config, key) for key in CHORES}
        factor = max(count // COPIES_PER_INTERVAL, 1)
        layers.add(Origin.DERIVED, ((key, every * factor) for key, every in usual.items() if isinstance(every, int)))


def keys_in_reward_units(layers: Layers) -> list[str]:
    """Of those that the user set."""
    if not any(trees.within(key, "agent") for key in layers.set_by_user):  # Then torch need not be imported.
        return []
    declared = Declarations({"agent": layers.draft["agent"]}).keys(RewardUnits)
    return [key for key in layers.set_by_user if key in declared]
