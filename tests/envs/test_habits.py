"""Envs with habits that used to cost a wrong result, a lost run or a hang."""

import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import rltrain
from rltrain import UsageError
from rltrain.cli import main
from tests.helpers import assert_same_run, check_exact, table, tiny, write
from tests.tasks import SelfRestoring, Witness

HERE = f"env={__name__}:"


class Signal(gym.Env):
    """For ten steps, it pays for naming the side that it shows."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def show(self):
        return np.float32([self.side])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.side = 0, int(self.np_random.integers(2))
        return self.show(), {}

    def step(self, action):
        reward = float(action == self.side)
        self.time, self.side = self.time + 1, int(self.np_random.integers(2))
        return self.show(), reward, self.time == 10, False, {"env_idle_share": 0.25, "episode": {"cost": 3, "r": 1}}


class Clocked(Signal):
    start = 1.7e9

    def __init__(self, dtype="float64"):
        self.observation_space = spaces.Box(0, 2e9, (2,), dtype)

    def show(self):
        return np.array([self.start + self.side, self.time], self.observation_space.dtype)


class Chatty(Signal):
    observation_space = spaces.Dict(side=Signal.observation_space, mission=spaces.Text(9), other=gym.Space())

    def show(self):
        return {"side": super().show(), "mission": "go", "other": None}


class Wide(Signal):
    observation_space = spaces.Box(0, 1, (1_000_000,))

    def show(self):
        return np.full(1_000_000, self.side, np.float32)


class Roaming(Signal):
    def __init__(self):
        os.chdir("simulator")

    def show(self):
        assert Path("licence").exists()
        return super().show()


class Dialling(Signal):
    def __init__(self, port, greets):
        self.line = socket.create_connection(("127.0.0.1", port))
        if greets:
            self.ask()

    def ask(self):
        self.line.sendall(b".")
        self.line.recv(1)

    def show(self):
        self.ask()
        return super().show()

    def close(self):
        self.line.close()


class Before1(gym.vector.VectorEnv):
    """As written for Gymnasium 0.29. An episode has two steps, and the second pays the first one's action."""

    single_observation_space, single_action_space = spaces.Box(0, 2, (1,)), spaces.Discrete(2)

    def __init__(self, num_envs):
        self.num_envs = num_envs
        self.metadata = {}  # Other envs write to that of the base class.

    def reset(self, *, seed=None, options=None):
        self.first = None
        return np.zeros((self.num_envs, 1), np.float32), {}

    def step(self, actions):
        no, ones = np.zeros(self.num_envs, bool), np.ones((self.num_envs, 1), np.float32)
        if self.first is None:
            self.first = actions.copy()
            return ones, 0.0 * no, no, no, {}
        rewards, infos = self.first, np.array([{"paid": x} for x in self.first], object)
        return self.reset()[0], rewards, ~no, no, {"final_observation": 2 * ones, "final_info": infos}


class Smoothing(gym.ObservationWrapper):
    def __init__(self, env, rate=0.5):
        super().__init__(env)
        self.rate, self.mean = rate, 0.0

    def observation(self, observation):
        self.mean += self.rate * (observation - self.mean)
        return np.float32(self.mean)


def wrapped(name):
    env = gym.wrappers.TimeLimit(gym.wrappers.TransformObservation(SelfRestoring(), np.copy, None), 13)
    kind = getattr(gym.wrappers, name, Smoothing)
    return kind(
        env, **{"DelayObservation": {"delay": 2}, "StickyAction": {"repeat_action_probability": 0.5}}.get(name, {})
    )


@pytest.fixture
def port():
    """Of a server on loopback that answers one client at a time."""
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            while True:
                with server.accept()[0] as client:
                    while data := client.recv(1):
                        client.sendall(data)

        threading.Thread(target=serve, daemon=True).start()
        yield server.getsockname()[1]


@pytest.mark.parametrize("dtype", ["float64", "int64"])
def test_a_signal_in_a_timestamp_is_learned_resumed_and_exported(dtype, monkeypatch):
    words = HERE + "Clocked", f"env.kwargs.dtype={dtype}", "trainer.total_steps=1500", "compile=false", "run_dir=run"
    assert rltrain.train(*words).summary["return_mean"] == 10
    observations = np.array([[1.7e9, 3], [1.7e9 + 1, 3]], dtype)
    assert rltrain.load_policy("run").act_batch(observations).tolist() == [0, 1]
    monkeypatch.setattr(Clocked, "start", 1.7e9 + 5)  # The weights keep their origin, though the clock has moved.
    rltrain.train("resume=run", "trainer.total_steps=1501")
    assert rltrain.load_policy("run", last=True).act_batch(observations).tolist() == [0, 1]
    onnxruntime = pytest.importorskip("onnxruntime")
    assert main(["export", "run", "--last"]) == 0
    assert onnxruntime.InferenceSession("policy.onnx").run(None, {"observation": observations})[0].tolist() == [0, 1]


def test_only_the_bookkeeping_itself_is_left_out_of_the_metrics():
    assert rltrain.train(*tiny(), HERE + "Signal").summary["metrics"] == {"env_idle_share": 0.25, "episode.cost": 3}


@pytest.mark.parametrize("stack", [1, 2])
def test_text_is_left_out_and_the_run_says_so(stack, capsys):
    run = rltrain.train(*tiny(), HERE + "Chatty", f"env.frame_stack={stack}").run_dir
    assert "does not see observation['mission'] or observation['other']" in capsys.readouterr().out
    assert_same_run(run, rltrain.train(*tiny(), HERE + "Signal", f"env.frame_stack={stack}").run_dir)
    pytest.importorskip("minari")
    assert main(["record", str(run), "--episodes=3", "--output=set"]) == 0
    for words in ([], [HERE + "Chatty"]):
        assert rltrain.train("agent=bc", "data.path=set", "trainer.total_steps=2", *words).summary["updates"] == 2


def test_a_million_inputs():
    assert main(["check", HERE + "Wide"]) == 0
    small = "network.hidden=[2]", "env.num_envs=1", "agent.batch_size=2", "buffer.capacity=20"
    assert main([HERE + "Wide", "trainer.total_steps=12", "trainer.eval_episodes=1", *small]) == 0


def test_an_env_keeps_its_own_working_directory(monkeypatch):
    write("simulator/licence", "")
    home = Path.cwd()
    check_exact(monkeypatch, [*tiny(), HERE + "Roaming", "env.num_envs=2"], stops=[38])
    assert main(["evaluate", "cut", "--episodes=2"]) == 0
    assert (Path.cwd(), [path.name for path in Path("simulator").iterdir()]) == (home, ["licence"])


@pytest.mark.parametrize(("greets", "words"), [(False, []), (True, []), (False, ["env.restore=reset"])])
def test_a_simulator_that_serves_one_client(greets, words, port, capsys):
    own = HERE + "Dialling", f"env.kwargs.port={port}", f"env.kwargs.greets={greets}", "trainer.total_steps=100"
    assert rltrain.train(*own, "trainer.eval_every=50", *words).summary["steps"] == 100
    assert "take turns with one copy" in capsys.readouterr().out


def test_a_vector_env_from_before_gymnasium_1():
    result = rltrain.train(
        *tiny(), HERE + "Before1", "env.max_episode_steps=null", "env.num_envs=3", callbacks=[Witness()]
    )
    assert {row["length"] for row in table(result.run_dir, "episodes.csv")} == {2}
    for first, second in zip(Witness.seen[::2], Witness.seen[1::2], strict=True):
        assert (second.reward.tolist(), second.next_obs.leaves[0].min()) == (first.action[:, 0].tolist(), 2)
    assert result.summary["metrics"] == {"paid": result.summary["return_mean"]}


@pytest.mark.parametrize("name", ["TimeAwareObservation", "DelayObservation", "StickyAction", "Smoothing"])
def test_a_wrappers_state_is_saved_with_the_envs(name, monkeypatch):
    check_exact(monkeypatch, [*tiny(), HERE + "wrapped", f"env.kwargs.name={name}"], stops=[20, 38, 100])


def test_a_closure_that_cannot_be_sent_to_a_subprocess():
    lock = threading.Lock()
    with pytest.raises(UsageError, match=r"env\.subprocess=true must send.*lock"):
        rltrain.train("env.subprocess=true", env=lambda: lock and Signal())


def test_a_library_in_another_folder_is_no_part_of_the_envs_code():
    write("elsewhere/library-1.0.dist-info/METADATA", "")
    write(
        "mine.py", f"import library\nfrom {__name__} import Signal\ndef make():\n    return library.HALF and Signal()\n"
    )
    program = (
        "import site, sys; site.addsitedir('elsewhere'); import rltrain;"
        "print(rltrain.train('agent=dqn', 'env=mine:make', 'trainer.total_steps=1').summary['env_code'])"
    )
    codes = []
    for half in ("0.5", "0.50001"):
        write("elsewhere/library/__init__.py", f"import numpy\nHALF, NONE = {half}, numpy.ma.masked\n")
        codes.append(subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()[-1])
    assert codes[0] == codes[1] != "None"
