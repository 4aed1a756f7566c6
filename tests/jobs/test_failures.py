"""Signals, crashes and damaged files."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import rltrain
from rltrain import TrainingError, UsageError
from rltrain.archives import archive
from rltrain.cli import main
from tests.helpers import SIGNAL_AT, assert_same_run, command, events, snapshots, summary, tiny

WORDS = tiny("rainbow")


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGTERM,SIGTERM"])
def test_a_signal_finishes_the_step_and_snapshots(name, monkeypatch):
    monkeypatch.setenv("SIGNAL_AT", f"60:{name}")
    handler = signal.getsignal(signal.SIGINT)
    assert main([*WORDS, SIGNAL_AT, "run_dir=run"]) == 128 + getattr(signal, name.split(",")[0])
    assert summary("run")["status"] == "interrupted"
    counters = json.loads((snapshots("run")[-1] / "manifest.json").read_text())["counters"]
    assert (counters["steps"], counters["updates"]) == (60, 9)
    assert signal.getsignal(signal.SIGINT) is handler


def test_the_printed_command_works_when_pasted(monkeypatch, capsys):
    monkeypatch.setenv("SIGNAL_AT", "60")
    folder = "my runs/lr=0.1,é~ 'x' $HOME #[1]"
    main([*WORDS, SIGNAL_AT, f"run_dir={folder}"])
    pasted = capsys.readouterr().out.splitlines()[-1]
    assert "trust_code" not in pasted  # The user's own run needs none.
    assert subprocess.run(pasted, shell=True, cwd="/").returncode == 0
    assert summary(folder)["status"] == "finished"


def test_a_second_ctrl_c_exits_at_once_and_harms_nothing():
    words = [*WORDS, SIGNAL_AT]
    assert command(*words, "run_dir=run", env=os.environ | {"SIGNAL_AT": "70:SIGINT,SIGINT"}).returncode == 130
    assert snapshots("run")[-1].name == "step-000000048"
    assert_same_run(rltrain.train(*words, "run_dir=run").run_dir, rltrain.train(*words).run_dir)


class Killed(BaseException):
    pass


def test_a_crash_at_any_rename_is_survived(monkeypatch):
    """From the crash on, nothing more can be renamed or removed, as after SIGKILL."""
    words = [*tiny(steps=40), "trainer.snapshot_every=20", "trainer.keep_snapshots=1", "trainer.eval_every=10"]
    whole, renames = rltrain.train(*words).run_dir, 0

    def guarded(function, counts):
        def call(*arguments, **options):
            nonlocal left
            left -= counts
            if left < 0:
                raise Killed
            return function(*arguments, **options)

        return call

    while True:
        left = renames
        with monkeypatch.context() as patch:
            for name in ("rename", "replace", "unlink", "rmdir"):
                patch.setattr(os, name, guarded(getattr(os, name), counts=name.startswith("re")))
            try:
                rltrain.train(*words, f"run_dir=run{renames}")
                break
            except Killed:
                pass
        run_dir = rltrain.train(*words, f"run_dir=run{renames}").run_dir
        assert_same_run(whole, run_dir)
        assert events(run_dir)["episode/return"] == events(whole)["episode/return"]
        assert [path.name for path in (run_dir / "snapshots").iterdir()] == ["step-000000040"]
        renames += 1
    assert renames > 15


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["env.kwargs.fault=raise"], "step 60: the env raised RuntimeError: the gearbox broke"),
        (["env.kwargs.fault=reward"], "step 60: in the env, the reward is NaN"),
        (["env.kwargs.fault=observation"], "step 60: in the env, observation contains NaN"),
        (
            ["env.kwargs.fault=huge", "agent.head.loss=mse", "agent.scale_rewards=false"],
            r"step \d+: the loss is NaN or infinite",
        ),
        (["env.kwargs.fault=raise", "env.subprocess=true"], "step 60: the env raised RuntimeError: the gearbox"),
        (["env.kwargs.fault=die", "env.subprocess=true"], "step 60: the process of env 0 died with status 7"),
    ],
)
def test_a_failure_names_its_cause_and_keeps_the_last_sound_state(words, message):
    kept = 48 if "loss" in message else 59  # Diverged weights are not worth keeping.
    with pytest.raises(TrainingError, match=f"{message}.*snapshot is .*step-0000000{kept}"):
        rltrain.train(
            *tiny(env="tests.tasks:Walk-v0"), "env.kwargs.at=60", "trainer.eval_episodes=0", *words, "run_dir=run"
        )
    assert summary("run")["status"] == "failed"
    assert "Traceback" in Path("run/train.log").read_text()
    mended = rltrain.train("resume=run", "env.kwargs.fault=null", "env.subprocess=false", trust_code=True)
    assert mended.summary["steps"] == 120


def test_a_live_state_with_no_legal_action_is_an_error(capsys):
    assert main([*tiny(env="tests.tasks:Masked-v0"), "env.kwargs.empty_at=3"]) == 1
    assert "step 3: in the env, the action mask leaves no legal action" in capsys.readouterr().err


def test_a_full_disk(monkeypatch):
    write = archive._write_synced

    def fill_up(path, pieces):
        if "step-000000096" in str(path) and path.name == "buffer.safetensors":
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, pieces)

    with monkeypatch.context() as patch:
        patch.setattr(archive, "_write_synced", fill_up)
        with pytest.raises(TrainingError, match="step 96: the disk is full"):
            rltrain.train(*WORDS, "run_dir=run", "trainer.keep_snapshots=1")
    assert [path.name for path in Path("run/snapshots").iterdir()] == ["step-000000048"]
    assert_same_run(rltrain.train("resume=run").run_dir, rltrain.train(*WORDS).run_dir)


DAMAGE = {
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "altered": lambda path: path.write_bytes(path.read_bytes().replace(b"1", b"0")),
    "missing": Path.unlink,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_any_damaged_file_is_named_and_the_snapshot_before_serves(damage, capsys):
    whole = rltrain.train(*WORDS).run_dir
    newest = snapshots(whole)[-1]
    for name in sorted(str(path.relative_to(newest)) for path in newest.rglob("*.*")):
        run_dir = shutil.copytree(whole, Path(name).absolute())
        DAMAGE[damage](snapshots(run_dir)[-1] / name)
        rltrain.train(f"resume={run_dir}")
        warning = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("Warning"))
        assert "step-000000120/" in warning
        assert name in warning
        assert warning.endswith("Falling back to step-000000096.")
        assert_same_run(whole, run_dir)
        assert len(list(run_dir.glob("snapshots/damaged-*"))) == 1


def test_with_every_snapshot_damaged_the_run_is_not_started_over():
    rltrain.train(*WORDS, "run_dir=run")
    for snapshot in snapshots("run"):
        DAMAGE["truncated"](snapshot / "buffer.safetensors")
    with pytest.raises(UsageError, match=r"buffer\.safetensors does not match.*trainer\.snapshot_buffer=false"):
        rltrain.train(*WORDS, "run_dir=run")
    assert (
        rltrain.train("resume=run", "trainer.snapshot_buffer=false", "trainer.total_steps=130").summary["steps"] == 130
    )


def test_the_lock_keeps_others_out_and_dies_with_its_owner():
    words = [*tiny(steps=10**9), "compile=false", "run_dir=run", "trainer.keep_snapshots=99999"]
    with subprocess.Popen([sys.executable, "-m", "rltrain", *words], stdout=subprocess.PIPE, text=True) as owner:
        try:
            assert any("Step 96" in line for line in owner.stdout)
            for attempt in (words, ["resume=run"]):
                with pytest.raises(UsageError, match="Another process"):
                    rltrain.train(*attempt)
        finally:
            owner.kill()
    assert rltrain.train("resume=run", "trainer.max_updates=1").summary["status"] == "finished"
