"""Presets: which one a command gets, and how it yields to what the user set."""

from rltrain.config import derived, overrides, trees
from rltrain.config.files import ConfigFiles
from rltrain.config.layers import Layers, Origin
from rltrain.config.overrides import Overrides
from rltrain.config.sources import RENAMED, family
from rltrain.config.trees import ABSENT, Config
from rltrain.errors import UsageError, did_you_mean

GENERAL = "general"  # The preset, under each agent, for an env that has none of its own.


def name_for(files: ConfigFiles, layers: Layers, given: Overrides, choices: dict[str, str]) -> str:
    config = layers.config
    name = given.choice("preset") or config["preset"]
    if name == "auto":
        env_id = str(trees.get(layers.draft, "env.id"))
        used = config["choices"]
        own_file = [used["env"]] if _stands_for(files, choices, used, env_id) else []
        names = [f"{used['agent']}/{env}" for env in (*own_file, RENAMED.get(env_id, env_id), family(env_id)) if env]
        if "agent._target_" not in layers.set_by_user:  # A user's class may count on raw rewards.
            names.append(f"{used['agent']}/{GENERAL}")
        return next((name for name in names if files.exists(f"preset/{name}")), "none")
    if name != "none" and not files.exists(f"preset/{name}"):
        hint = did_you_mean(str(name), ["auto", "none", *files.presets()])
        raise UsageError(f"There is no preset={name}.{hint} Use auto, none, or AGENT/ENV.")
    return name


def read(files: ConfigFiles, name: str, extended_by: tuple[str, ...] = ()) -> Config:
    if name in extended_by or not files.exists(f"preset/{name}"):
        problem = "leads back to itself" if name in extended_by else "is no preset"
        raise UsageError(f"The preset {extended_by[-1]} extends {name}, which {problem}. Name another one.")
    own = files.read(f"preset/{name}")
    preset = read(files, str(own.pop("extends")), (*extended_by, name)) if "extends" in own else {}
    for key, value in trees.leaves(own):
        trees.put(preset, key, value)
    return preset


def _stands_for(files: ConfigFiles, choices: dict[str, str], used: dict[str, str], env_id: str) -> bool:
    """Whether a preset that is named after the env's file is meant for the env that will run."""
    name = used.get("env")
    ids = [files.read(path).get("id") for path in files.packages(choices) if path.startswith("env/")]
    ours_for_theirs = files.is_users(f"env/{name}") and not files.is_users(f"preset/{used['agent']}/{name}")
    return [found for found in ids if found][-1:] == [env_id] and not ours_for_theirs


def layered(files: ConfigFiles, name: str, preset: Config, given: Overrides, choices: dict[str, str]) -> Layers:
    """The groups' files with a preset. It gives way to every file that the user wrote or chose, but for the agent's."""
    used = files.load(choices)["choices"]
    agent = {"agent": choices.get("agent", f"agent={used['agent']}")}
    stock = ConfigFiles() if files.config_dir and not files.is_users(f"agent/{used['agent']}") else files
    usual = stock.load(agent)["choices"]
    wanted = {group: f"{group}={option}" for group, option in preset.pop("choices", {}).items()}
    own = {group: word for group, word in wanted.items() if used.get(group) == usual.get(group)}
    layers = Layers(files, own | choices, given, usual=[*stock.packages(own | agent), "env/atari"])
    derived.fit_to_game(files, layers)
    values = dict(trees.leaves(preset))
    if files.is_users(f"preset/{name}"):
        layers.open_the_agents_files(values)
    for key in list(values):
        if trees.get(layers.config, key) is ABSENT and not trees.within(key, *overrides.OPEN_KEYS):
            del values[key]
            is_known = trees.get(stock.load(wanted | agent), key) is not ABSENT  # As a key of a part that was swapped.
            is_off = trees.within(key, "env.atari") and trees.get(layers.config, "env.atari") is None
            if not (is_known or is_off) and layers.is_open(key, Origin.PRESET):
                hint = overrides.suggest_key(layers.config, key)
                raise UsageError(f"The preset {name} sets {key}, which is no setting.{hint}")
    layers.add(Origin.PRESET, values.items())
    return layers
