import subprocess
import sys
import tomllib

from tests.helpers import ROOT


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = [".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("rltrain/**/__init__.py")]
    assert sorted(listed) == sorted([*found, "rltrain.conf"])


def test_buffers_envs_and_reports_do_without_torch():
    program = "import sys, rltrain.buffers, rltrain.envs, rltrain.reports.comparison; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
