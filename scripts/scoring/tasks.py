"""Every task that is scored. A row is one rltrain command and its target, and a table is one of docs/benchmarks.md."""

from collections.abc import Iterator
from typing import Any

from scoring import datasets, games, things
from scoring.rows import Row, Table


def row(task: str, agent: str, words: str, target: Any = None, **options: Any) -> Row:
    """`agent` is its name, and after a comma whatever else the table should say."""
    return Row(task, agent, f"agent={agent.partition(',')[0]} {words}", target, **options)


def steps(count: int) -> str:
    return f"trainer.total_steps={count}"


def preset(env: str, agent: str, target: float, within_steps: int, published: str = "", **options: Any) -> Row:
    return row(env, agent, f"env={env}", target, within_steps=within_steps, published=published, **options)


def inventory(form: str, slack: float) -> Row:
    words = f"env=inventory:Inventory env.kwargs.action={form}"
    takes_it = form != "dict"  # Stable-Baselines3 takes no Dict actions.
    return row(f"inventory, {form}", "auto", words, datasets.near_the_rule(slack), ppo_peer=takes_it)


def other_units(env: str, agent: str, factor: float) -> Row:
    words = f"env=scoring.units:in_other_units env.kwargs.name={env} env.kwargs.reward_factor={factor}"
    return row(f"{env}, other units", agent, words, GYMNASIUM[env], reward_factor=factor, ppo_peer=agent == "auto")


def applied(task: str, words: str, target: float, **options: Any) -> Row:
    return row(task, "auto", words, target, within_steps=1_000_000, ppo_peer=True, **options)


def problem(name: str, difficulty: str) -> Row:
    return applied(f"{name}: {difficulty}", f"env=scoring.problems:{name}", 0.97, every_seed=0.9, judge="share")


def limited(task: str, words: str, limit: tuple[str, str, float], target: Any, **options: Any) -> Row:
    setting = "trainer.constraints.{}.{}={}".format(*limit)
    return row(task, "auto", f"{words} {setting}", target, limit=limit, episodes=500, **options)


def speeding(env: str, target: float) -> Row:
    words = f"env=scoring.speeding:with_speed_cost env.kwargs.name={env} env.metrics.cost=sum {steps(300_000)}"
    return limited(env, words, ("cost", "max", 25), target)


def game(task: str, env: str, budget: int, target: float, **options: Any) -> Row:
    return row(task, "auto", f"env={env} {steps(budget)}", target, **options)


def poker(name: str, budget: int, target: float) -> Row:
    env = f"open_spiel:{name.lower()}_poker"
    return game(f"{name} poker, exploitability", env, budget, target, metric="exploitability", lower_is_better=True)


def of_things(task: str, env: str, budget: int, target: float | None, judge: Any, **options: Any) -> Row:
    return game(task, f"things:{env}", budget, target, run_judge=judge, lower_is_better=True, **options)


FORAGING = "Foraging-8x8-2p-2f-coop-v3"
GYMNASIUM = {
    "CartPole-v1": 490,
    "Acrobot-v1": -85,
    "MountainCar-v0": -125,
    "LunarLander-v3": 230,
    "FrozenLake8x8-v1": 0.8,
    "Taxi-v4": 7.5,
    "Pendulum-v1": -165,
    "MountainCarContinuous-v0": 90,
    "LunarLanderContinuous-v3": 230,
    "BipedalWalker-v3": 270,
    "HalfCheetah-v5": 7000,
    "Hopper-v5": 2000,
}
RACE = "trainer.eval_every=2500 trainer.eval_episodes=50"
BITS = f"env=bits:Bits env.kwargs.size=20 {steps(50_000)} {RACE}"
FETCH = f"env=gymnasium_robotics:FetchReach-v4 {steps(20_000)} {RACE}"
MAZE = f"env=gymnasium_robotics:PointMaze_UMaze-v3 {steps(50_000)}"
STOCK = f"env=inventory:Inventory {steps(20_000)}"
LANDING = "env=LunarLander-v3 trainer.eval_every=2500 trainer.stop_at_return=200"
BLIND = "env=Pendulum-v1 env.wrappers=[{_target_:rltrain.envs.KeepFeatures,indices:[0,1]}]"
PENDULUM = f"env=Pendulum-v1 {steps(20_000)}"
PONG = f"env=PongNoFrameskip-v4 env.atari.screen_size=64 agent.gamma=0.99 {steps(600_000)}"
PONG += " trainer.eval_every=50000 trainer.eval_episodes=3"
CARTPOLE = f"env=CartPole-v1 {steps(50_000)}"
MUNCHAUSEN = f"{CARTPOLE} preset=dqn/general agent.munchausen=true"
FORGETFUL = "env=CartPoleNoVelocity network.memory=null"
SUCCESS = "is_success"
FIVE_SEEDS = (1, 2, 3, 4, 5)
HARDER_SEEDS = (51, 52, 53)
COLUMNS = ("steps", "seconds", "each seed", "average", "target")

APPLIED_SEEDS = (74, 75, 76)
APPLIED_COLUMNS = ("seconds", "each seed", "average", "target", "SB3's PPO")
HILL = "env=scoring.problems:Hill"

TABLES = {
    "applied": Table(
        "problem",
        APPLIED_SEEDS,
        APPLIED_COLUMNS,
        [
            problem("Orchard", "a slow payback"),
            problem("Savings", "paid at the end"),
            problem("Crane", "a rare, large loss"),
            problem("Shower", "a hidden delay"),
            problem("Bids", "100 actions and noisy rewards"),
            problem("Cooler", "costs beyond control"),
            problem("Dashboard", "irrelevant inputs"),
            applied("Hill", HILL, -125),
            applied("Hill, with a cost of speed", f"{HILL} env.kwargs.speed_cost=0.001", -125),
            applied("battery, in EUR saved a week", "env=battery:Battery", 140, judge="weekly_saving"),
            applied("InvManagement-v1", "env=or_gymnasium:InvManagement-v1", 410),
            applied("ICU-Sepsis-v2", "env=icu_sepsis:Sepsis/ICU-Sepsis-v2", 0.83, judge="survival"),
        ],
    ),
    "unseen": Table(
        "problem",
        APPLIED_SEEDS,
        APPLIED_COLUMNS,
        [
            problem("Apprentices", "a slow payback"),
            problem("Lorry", "a rare, large loss"),
            problem("Kiln", "a hidden delay"),
            problem("Bakery", "40 actions and sales beyond control"),
        ],
    ),
    "limits": Table(
        "problem",
        (81, 82, 83),
        ("seconds", "limit", "its value", "each seed", "average", "target"),
        [
            limited(
                "battery, in EUR saved a week",
                "env=battery:BoundedBattery env.metrics.over=mean",
                ("over", "max", 0.01),
                137,
                judge="weekly_saving",
                limit_judge="hours_over",
            ),
            limited("inventory", "env=inventory:Inventory", ("service_level", "min", 0.99), datasets.tuned_rule),
            speeding("HalfCheetah-v5", 2600),
            speeding("Hopper-v5", 1400),
        ],
    ),
    "games": Table(
        "game",
        (91, 92, 93),
        COLUMNS,
        [
            game("simple_spread_v4", "mpe2:simple_spread_v4", 600_000, -17, episodes=500),
            game("simple_speaker_listener_v4", "mpe2:simple_speaker_listener_v4", 400_000, -10, episodes=500),
            game(f"{FORAGING}, the team's sum", f"lbforaging:{FORAGING}", 1_000_000, 0.9, run_judge=games.sum_of_two),
            game(
                "tic-tac-toe, lines of play that beat it",
                "pettingzoo:classic/tictactoe-v3",
                400_000,
                0,
                run_judge=games.losing_lines,
                lower_is_better=True,
                every_seed=0,
            ),
            game("Connect Four, against MCTS", "open_spiel:connect_four", 2_500_000, 0.6, run_judge=games.against_mcts),
            poker("Kuhn", 1_000_000, 0.03),
            poker("Leduc", 2_000_000, 0.4),
        ],
    ),
    "sets": Table(
        "problem",
        (91, 92, 93),
        (*COLUMNS, "the rule"),
        [
            of_things("a tour of 20 cities", "Tour", 200_000, 4.2, things.tour),
            of_things(
                "a tour of 50 cities", "Tour", 200_000, None, things.larger_tour, trained_as="a tour of 20 cities"
            ),
            of_things("a 6x6 job shop", "JobShop", 200_000, 18, things.job_shop),
            of_things("a fleet", "Dispatch", 100_000, None, things.fleet),
            of_things("a fleet, flattened", "Dispatch env.kwargs.flat=true", 100_000, None, things.flat_fleet),
        ],
    ),
    "auto": Table(
        "env",
        (13, 14, 15),
        ("seconds", "each seed", "average", "target", "random", "SB3's PPO"),
        [
            *(row(env, "auto", f"env={env}", target, ppo_peer=True) for env, target in GYMNASIUM.items()),
            inventory("dict", 0.0),
            inventory("box", 0.015),
            *(inventory(form, 0.04) for form in ("multi", "discrete")),
            *(other_units("CartPole-v1", agent, 3e-4) for agent in ("auto", "dqn", "rainbow", "ppo")),
            other_units("LunarLander-v3", "auto", 7e3),
            *(other_units("Pendulum-v1", agent, 2e4) for agent in ("auto", "sac", "td3")),
        ],
        strict=True,
    ),
    "goals": Table(
        "task with goals",
        HARDER_SEEDS,
        (*COLUMNS, "first reached"),
        [
            row("20 bits", "auto", BITS, 0.95, metric=SUCCESS, races=True),
            Row("20 bits", "SB3's DQN with HER", "", 0.95, races=True, her_peer="bits", seeds=(51,)),
            row("20 bits", "auto, buffer=uniform", f"{BITS} buffer=uniform", 0.05, stays_under=True, metric=SUCCESS),
            row("FetchReach-v4", "auto", FETCH, 0.98, metric=SUCCESS, races=True),
            Row("FetchReach-v4", "SB3's TQC with HER", "", 0.98, races=True, her_peer="fetch", seeds=(51,)),
            row("PointMaze_UMaze-v3", "auto", MAZE, 0.9, metric="success"),
        ],
    ),
    "data": Table(
        "task with data",
        HARDER_SEEDS,
        COLUMNS,
        [
            row("inventory", "auto, with data", STOCK, datasets.near_the_rule(0.015), data=datasets.rule),
            row("inventory", "auto, without data", STOCK),
            row("LunarLander-v3", "bc", "env=LunarLander-v3", datasets.near_landings, data=datasets.landings),
            row("HalfCheetah-v5", "iql", "env=HalfCheetah-v5", datasets.near_fair, data=datasets.mixed),
            row("HalfCheetah-v5", "bc", "env=HalfCheetah-v5", data=datasets.mixed),
        ],
    ),
    "frugal": Table(
        "task with expensive steps",
        HARDER_SEEDS,
        (*COLUMNS, "first reached"),
        [
            row("Hopper-v5", "frugal", "env=Hopper-v5", 2800),
            row("HalfCheetah-v5", "frugal", "env=HalfCheetah-v5", 8600),
            row("Walker2d-v5", "frugal", "env=Walker2d-v5", 3600),
            row("LunarLander-v3", "frugal", LANDING, 200, races=True),
            row("LunarLander-v3", "auto", LANDING, 200, races=True),
        ],
        "mean",
    ),
    "images": Table(
        "task with images",
        HARDER_SEEDS,
        COLUMNS,
        [
            row("PongNoFrameskip-v4", "auto", PONG, 15, seeds=(51, 52), episodes=20, killed_at=100_000),
            row("MinAtar/Breakout-v1", "pqn", "env=MinAtar/Breakout-v1", 25),
        ],
        "mean",
    ),
    "agents": Table(
        "small task",
        HARDER_SEEDS,
        COLUMNS,
        [
            row("Pendulum-v1", "tqc", PENDULUM, -165),
            row("Pendulum-v1", "crossq", PENDULUM, -165),
            row("Pendulum-v1", "sac, network=residual", f"network=residual {PENDULUM}", -165),
            row("CartPole-v1", "iqn", CARTPOLE, 490),
            row("CartPole-v1", "dqn, munchausen", MUNCHAUSEN, 490),
            row("CartPole-v1", "dqn, munchausen, n_step=3", f"{MUNCHAUSEN} agent.n_step=3", 490),
            row("CartPole-v1", "pqn", "env=CartPole-v1", 490),
            row("Pendulum without velocity", "sac, network.memory=gru", f"{BLIND} network.memory=gru", -250),
            row("Pendulum without velocity", "sac", BLIND, -600, stays_under=True),
        ],
        "mean",
    ),
    "presets": Table(
        "env",
        (1, 2, 3),
        (*COLUMNS, "published"),
        [
            preset("LunarLander-v3", "rainbow", 250, 150_000, "about 160 at 120k †", seeds=FIVE_SEEDS, every_seed=200),
            preset("LunarLander-v3", "dqn", 200, 200_000, "154 at 100k", seeds=tuple(range(71, 81)), every_seed=200),
            preset("CartPole-v1", "dqn", 475, 50_000, "500 at 50k"),
            preset("CartPole-v1", "rainbow", 475, 50_000, "DQN: 500 at 50k"),
            preset("Acrobot-v1", "rainbow", -85, 100_000, "DQN: -77 at 100k"),
            preset("MountainCar-v0", "dqn", -115, 150_000, "-101 at 120k"),
            preset("Pendulum-v1", "sac", -170, 30_000, "-157 at 20k"),
            preset("Pendulum-v1", "td3", -170, 30_000, "-152 at 20k"),
            preset("Pendulum-v1", "d3pg", -170, 30_000, "TD3: -152 at 20k"),
            preset("Pendulum-v1", "d4pg", -170, 30_000, "TD3: -152 at 20k"),
            preset("LunarLanderContinuous-v3", "sac", 250, 200_000, "260 at 500k"),
            preset("LunarLanderContinuous-v3", "d4pg", 250, 200_000, "TD3: 208 at 300k"),
            preset("CartPole-v1", "ppo", 475, 100_000, "500 at 100k"),
            preset("LunarLander-v3", "ppo", 240, 1_000_000, "242 at 1M"),
            preset("Hopper-v5", "ppo", 2000, 1_000_000, "2410 at 1M"),
            *(preset("CartPoleNoVelocity", agent, 400, 300_000) for agent in ("drqn", "ppo_lstm")),
            *(
                row("CartPoleNoVelocity", label, FORGETFUL, 100, stays_under=True, within_steps=300_000)
                for label in ("drqn, network.memory=null", "ppo_lstm, network.memory=null")
            ),
            preset("Taxi-v4", "dqn", 7, 300_000, masked=True),
            preset("MinAtar/Breakout-v1", "rainbow", 12, 1_000_000, "about 11 at 10M †"),
            *(row("ALE/*", agent, "env=ALE/Pong-v5", seeds=()) for agent in ("dqn", "rainbow")),  # These take days.
        ],
    ),
}


def name_of(table: str, row: Row) -> str:
    return f"{table}: {row.task}: {row.agent}"


def all_rows() -> Iterator[tuple[str, Table, Row]]:
    for name, table in TABLES.items():
        for one in table.rows:
            yield name_of(name, one), table, one
