import shutil

import pytest

import rltrain
from tests.helpers import assert_same_run, table, tiny


@pytest.mark.parametrize("subprocesses", [False, True])
def test_a_class_needs_no_registration(subprocesses):
    words = "trainer.eval_every=0", "trainer.eval_episodes=1"
    plain = rltrain.train(*tiny(env="tests.tasks:Chain"), *words, f"env.subprocess={subprocesses}").run_dir
    assert_same_run(plain, rltrain.train(*tiny(env="tests.tasks:Chain-v0"), *words).run_dir)
    with pytest.raises(rltrain.UsageError, match=r"tests\.tasks:Chain"):
        rltrain.load_env(shutil.copytree(plain, "a stranger's"))


def test_a_function_gets_the_kwargs_and_keeps_its_wrappers():
    run_dir = rltrain.train(*tiny(env="tests.tasks:make_chain"), "env.kwargs.limit=1").run_dir
    assert {row["length"] for row in table(run_dir, "episodes.csv")} == {1}
