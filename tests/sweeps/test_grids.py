import csv
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import rltrain
from rltrain.cli import main
from rltrain.sweeps.grid import directory_name
from tests.helpers import SIGNAL_AT, assert_same_run, background, command, snapshots, summary, tiny, wait_for

WORDS = tiny()[1:]
JOBLIB = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=2")


def results(folder):
    with Path(folder, "results.csv").open() as file:
        return list(csv.DictReader(file))


def test_a_killed_sweep_finishes_like_six_undisturbed_runs():
    words = [*WORDS, "trainer.total_steps=480", "trainer.keep_snapshots=99"]
    sweep = ["-m", *words, "agent=dqn,rainbow", "seed=1,2,3", *JOBLIB, "hydra.sweep.dir=my sweep"]
    with background(*sweep) as process:
        wait_for(lambda: snapshots("my sweep/agent=dqn,seed=3") or snapshots("my sweep/agent=rainbow,seed=1"))
        process.kill()
    assert not Path("my sweep/agent=rainbow,seed=3").exists()
    done = command("resume=my sweep")
    assert done.returncode == 0, done.stderr
    assert "0 of them already finished" not in done.stdout

    means = {}
    for agent in ("dqn", "rainbow"):
        alone = [rltrain.train(*words, f"agent={agent}", f"seed={seed}") for seed in (1, 2, 3)]
        for seed, result in enumerate(alone, 1):
            assert_same_run(result.run_dir, f"my sweep/agent={agent},seed={seed}")
        means[f"agent={agent}"] = sum(result.summary["return_mean"] for result in alone) / 3
    rows = results("my sweep")
    assert {row["setting"]: float(row["return_mean"]) for row in rows} == pytest.approx(means)
    assert [(row["rank"], row["finished"]) for row in rows] == [("1", "3"), ("2", "3")]
    assert float(rows[0]["return_mean"]) >= float(rows[1]["return_mean"])
    assert main(sweep) == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("agent=dqn,td3", "In the job agent=td3: agent=td3 needs Box actions"),
        ("agent.gamma=0.9,1.1", "agent.gamma=1.1 must be"),
        ("seed=1,-1", "seed=-1 must be"),
        ("agent.lr=interval(0.1,0.2)", "Add hydra/sweeper=optuna"),
        ("seed=1,2 hydra/launcher=jobib", "Did you mean joblib?"),
        ("seed=1,2 hydra.launcher.jobs=2", "hydra.launcher.jobs"),
    ],
)
def test_every_job_is_checked_before_the_first_starts(words, message, capsys):
    assert main(["-m", *words.split()]) == 2
    assert message in capsys.readouterr().err
    assert not list(Path().iterdir())


def test_failures_stop_no_other_job_and_are_all_listed(capsys):
    words = *tiny(env="tests.tasks:Walk-v0"), "env.kwargs.at=30", "+env.kwargs.fault=raise,die,null"
    assert main(["-m", *words, "run_dir=sweep"]) == 1
    error = capsys.readouterr().err
    assert "2 of 3 jobs failed" in error
    assert "fault=raise: Training stopped at step 30: the env raised" in error
    assert "fault=die: " in error
    assert [(row["setting"], row["rank"]) for row in results("sweep")][:2] == [
        ("'+env.kwargs.fault=null", "1"),
        ("'+env.kwargs.fault=raise", ""),
    ]
    Path("sweep").rename("moved")
    assert main(["resume=moved"]) == 2
    assert "trust_code=true" in capsys.readouterr().err


@pytest.mark.parametrize(("launcher", "running"), [((), 1), (JOBLIB, 2)])
def test_ctrl_c_stops_the_whole_sweep_with_snapshots(launcher, running):
    words = *tiny(), "trainer.total_steps=1e9", "compile=false", "trainer.snapshot_every=0", "trainer.eval_every=0"
    with background("-m", *words, "seed=1,2,3", *launcher, "run_dir=sweep") as process:
        wait_for(lambda: len(list(Path("sweep").glob("*/train.log"))) == running)
        os.killpg(process.pid, signal.SIGINT)
        output, _ = process.communicate(timeout=120)
    assert process.returncode == 130, output
    assert output.strip().endswith(f"resume={Path('sweep').absolute()}")
    jobs = list(Path("sweep").glob("seed=*"))
    assert [(summary(job)["status"], len(snapshots(job))) for job in jobs] == [("interrupted", 1)] * running


def test_a_preempted_submitit_job_requeues_and_goes_on():
    pytest.importorskip("submitit")
    words = [*tiny(), SIGNAL_AT]
    launcher = "hydra/launcher=submitit_local", "hydra.launcher.timeout_min=30"
    done = command("-m", *words, *launcher, "run_dir=sweep", env=os.environ | {"SIGNAL_AT": "60:SIGUSR2:parent"})
    assert done.returncode == 0, done.stderr
    assert "Resuming from step" in Path("sweep/job/train.log").read_text()
    assert_same_run(rltrain.train(*words).run_dir, "sweep/job")


def test_the_ray_launcher():
    pytest.importorskip("hydra_plugins.hydra_ray_launcher")
    from scripts import ray_hosts

    words = ["-m", *tiny(), "seed=1,2", "hydra/launcher=ray", "+hydra.launcher.ray.init.include_dashboard=false"]
    try:
        with ray_hosts.host() as host:
            line = host.command(
                "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0", sys.executable, "-m", "rltrain", *words, "run_dir=sweep"
            )
            done = subprocess.run(line, capture_output=True, text=True, timeout=400)
    except ray_hosts.NoNamespaces as error:
        pytest.skip(str(error))
    assert done.returncode == 0, done.stderr
    assert_same_run(rltrain.train(*tiny(), "seed=2").run_dir, "sweep/seed=2")


def test_directory_names_are_safe_and_short():
    assert directory_name(["env=ALE/Pong-v5", "seed=1"]) == "env=ALE-Pong-v5,seed=1"
    assert "/" not in directory_name(["init=../../x"])
    long = [directory_name(["x" * 300, word]) for word in "ab"]
    assert long[0] != long[1]
    assert len(long[0]) < 120
