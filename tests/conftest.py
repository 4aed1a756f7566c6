import os

import pytest
import torch
from hypothesis import settings

from tests.helpers import ROOT

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)
os.environ["PYTHONPATH"] = str(ROOT)  # For the tasks, in subprocesses.
os.environ["XDG_STATE_HOME"] = str(ROOT / ".pytest_cache/state")  # For fixtures that several tests share.
os.environ.setdefault("RLTRAIN_CACHE_DIR", str(ROOT / ".pytest_cache/compiled"))


@pytest.fixture(autouse=True)
def _in_a_scratch_directory(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.chdir(tmp_path)
