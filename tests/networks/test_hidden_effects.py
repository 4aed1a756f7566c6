"""Encoders that do something that a trace would freeze. Each must end as it does in plain PyTorch."""

import numpy as np
import pytest
import torch
from torch import nn

import rltrain
from tests.helpers import check_exact, same_tensors, tensors, tiny

SETTINGS = {"gain": 1.0}


class Odd(nn.Module):
    gain = 1.0

    def __init__(self, shape, habit="none"):
        super().__init__()
        self.habit, self.layer = habit, nn.Linear(shape[0], 4)
        self.register_buffer("centre", torch.zeros(shape[0]))

    def forward(self, x):
        if self.habit == "assigns" and self.training:
            self.centre = torch.lerp(self.centre, x.detach().mean(0), 0.1)
        if self.habit == "draws" and torch.is_grad_enabled():
            x = x + torch.tensor(np.random.rand(*x.shape), dtype=x.dtype)
        if self.habit == "branches" and x.detach().numpy().max() > 1:
            x = -x
        return self.layer(x - self.centre) * (self.gain * SETTINGS["gain"])


class Recurrent(nn.Module):
    def __init__(self, shape, kind):
        super().__init__()
        self.cell = getattr(nn, kind)(1, 4, batch_first=True)

    def forward(self, x):
        return self.cell(x.unsqueeze(-1))[0][:, -1]


def scripted(shape):
    return torch.jit.script(nn.Sequential(nn.Linear(shape[0], 4), nn.Tanh()))


class Silence:
    def __init__(self, where):
        self.where = where

    def on_step(self, run):
        if run.steps == 10:
            encoder = run.agent.policy.net.encoders[0]
            if self.where == "global":
                SETTINGS["gain"] = 0.0
            else:
                (encoder if self.where == "instance" else Odd).gain = 0.0


def encoder(name, **keys):
    own = "".join(f",{key}:{value}" for key, value in keys.items())
    return [*tiny(), f"++network.encoder={{_target_:{__name__}.{name}{own}}}"]


@pytest.mark.parametrize(
    ("habit", "why"),
    [("assigns", "new tensor to centre"), ("draws", "outside torch"), ("branches", "in Python or NumPy")],
)
def test_the_run_is_eager_and_says_why(habit, why, monkeypatch, capsys):
    check_exact(monkeypatch, [*encoder("Odd", habit=habit), "compile=true"], stops=[60])
    assert why in capsys.readouterr().out
    assert same_tensors("cut", rltrain.train(*encoder("Odd", habit=habit), "compile=false").run_dir)
    assert tensors("cut")["policy.net.encoders.0.centre"].any() == (habit == "assigns")


@pytest.mark.parametrize("where", ["instance", "class", "global"])
def test_a_callbacks_change_takes_effect(where, monkeypatch, capsys):
    runs = []
    for compiles in (True, False):
        monkeypatch.setattr(Odd, "gain", 1.0)
        monkeypatch.setitem(SETTINGS, "gain", 1.0)
        runs.append(rltrain.train(*encoder("Odd"), f"compile={compiles}", callbacks=[Silence(where)]))
    assert capsys.readouterr().out.count("so the run is eager from now on") == 1
    assert (runs[0].summary["backend"], same_tensors(runs[0].run_dir, runs[1].run_dir)) == ("eager", True)


def test_a_callback_that_changes_nothing_costs_no_compiling():
    assert (
        rltrain.train(*encoder("Odd"), "compile=true", callbacks=[rltrain.Callback()]).summary["backend"] == "compiled"
    )


@pytest.mark.parametrize(
    "words", [encoder("Recurrent", kind="GRU"), encoder("Recurrent", kind="LSTM"), encoder("scripted")]
)
def test_recurrent_and_scripted_encoders_train(words, monkeypatch):
    check_exact(monkeypatch, words, stops=[60])
    start = tensors(rltrain.train(*words, "trainer.total_steps=1").run_dir)
    assert all(
        (tensor != start[name]).any() for name, tensor in tensors("cut").items() if name.startswith("policy.net.enc")
    )
