"""Presets: which one a command gets, and how it yields to what the user set."""

from collections.abc import Callable

from rltrain.config import overrides, trees
from rltrain.config.declarations import Declarations
from rltrain.config.files import ConfigFiles
from rltrain.config.overrides import Overrides
from rltrain.config.sources import RENAMED, family
from rltrain.config.trees import ABSENT, Config
from rltrain.errors import UsageError, did_you_mean
from rltrain.marks import RewardUnits

GENERAL = "general"  # The preset, under each agent, for an env that has none of its own.
CHORES = ("trainer.log_every", "trainer.eval_every", "trainer.snapshot_every")
COPIES_PER_INTERVAL = 32


def name_for(files: ConfigFiles, config: Config, given: Overrides, choices: dict[str, str]) -> str:
    name = given.choice("preset") or config["preset"]
    if name == "auto":
        env_id = str(trees.get(given.drafted(config), "env.id"))
        used = config["choices"]
        own_file = [used["env"]] if _stands_for(files, choices, used, env_id) else []
        names = [f"{used['agent']}/{env}" for env in (*own_file, RENAMED.get(env_id, env_id), family(env_id)) if env]
        if "agent._target_" not in set_by_user(files, given, choices):  # A user's class may count on raw rewards.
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


def apply(
    files: ConfigFiles, name: str, preset: Config, load: Callable[[dict[str, str]], Config], choices: dict[str, str]
) -> Config:
    """A preset gives way to all that the user wrote, and to every file that the user chose, but for the agent's."""
    used = files.load(choices)["choices"]
    agent = {"agent": choices.get("agent", f"agent={used['agent']}")}
    stock = ConfigFiles() if files.config_dir and not files.is_users(f"agent/{used['agent']}") else files
    usual = stock.load(agent)["choices"]
    wanted = {group: f"{group}={option}" for group, option in preset.pop("choices", {}).items()}
    own = {group: word for group, word in wanted.items() if used.get(group) == usual.get(group)}
    config = load(own | choices)
    baseline = [*stock.packages(own | agent), "env/atari"]
    chosen = [
        key
        for path, package in files.packages(own | choices).items()
        if path not in baseline
        for key in files.keys_in(path, package)
    ]
    # A preset of the user's own is there to refine the agent's file, even if that is the user's too.
    chosen += files.keys_in_user_files(choices, but="agent/" if files.is_users(f"preset/{name}") else None)
    if trees.get(config, "env.atari") is None:
        chosen.append("env.atari")
    for key, value in trees.leaves(preset):
        if trees.within(key, *chosen):
            continue
        if trees.get(config, key) is ABSENT and not trees.within(key, *overrides.OPEN_KEYS):
            if trees.get(stock.load(wanted | agent), key) is ABSENT:  # Not a key of a part that was swapped out.
                raise UsageError(
                    f"The preset {name} sets {key}, which is no setting.{overrides.suggest_key(config, key)}"
                )
        else:
            trees.put(config, key, value)
    return config


def choose_units(files: ConfigFiles, config: Config, given: Overrides, choices: dict[str, str]) -> dict[str, str]:
    """Scaled rewards need their own support and temperature. A value in the env's units needs unscaled ones.

    This changes `config`, and gives the reason if it turned the scaling off.
    """
    draft = given.drafted(config)
    if trees.get(draft, "agent.scale_rewards") is not True:
        return {}
    users = set_by_user(files, given, choices)
    if "agent.scale_rewards" not in users and (keys := keys_in_reward_units(draft, users)):
        config["agent"]["scale_rewards"] = False
        return {"rewards": f"automatic reward scaling is off, because you set {keys[0]} in the env's units"}
    for key, value in trees.leaves(files.read("preset/scaled")):
        if trees.get(config, key) is not ABSENT and key not in users:
            trees.put(config, key, value)
    return {}


def space_out_chores(files: ConfigFiles, config: Config, given: Overrides, choices: dict[str, str]) -> None:
    """A large vector env would pass the usual intervals every few steps, and spend most of its time on the chores."""
    draft = given.drafted(config)
    count = trees.get(draft, "env.num_envs")
    if trees.get(draft, "env.vector") is True and isinstance(count, int):
        users = set_by_user(files, given, choices)
        for key in CHORES:
            if key not in users and isinstance(every := trees.get(config, key), int):
                trees.put(config, key, every * max(count // COPIES_PER_INTERVAL, 1))


def set_by_user(files: ConfigFiles, given: Overrides, choices: dict[str, str]) -> list[str]:
    return [key for key in given.named() if not trees.within(key, "choices")] + files.keys_in_user_files(choices)


def keys_in_reward_units(draft: Config, keys: list[str]) -> list[str]:
    if not any(trees.within(key, "agent") for key in keys):  # Then torch need not be imported.
        return []
    declared = Declarations({"agent": draft["agent"]}).keys(RewardUnits)
    return [key for key in keys if key in declared]
