import shutil
import subprocess
import sys

import pytest

import rltrain
from rltrain.kernels import has_compiler
from rltrain.kernels.compiler import compiler
from rltrain.kernels.cpu.building import native_command
from tests.helpers import tiny

needs_compiler = pytest.mark.skipif(not has_compiler(), reason="no C++ compiler")


def test_cxx_may_hold_arguments_or_a_path_with_spaces(monkeypatch, tmp_path):
    monkeypatch.setenv("CXX", " ccache 'my g++' -march=x86-64-v3")
    assert compiler() == ["ccache", "my g++", "-march=x86-64-v3"]
    assert "-march=native" not in native_command()
    (spaced := tmp_path / "my g++").touch(0o755)
    monkeypatch.setenv("CXX", str(spaced))
    assert compiler() == [str(spaced)]
    monkeypatch.setenv("CXX", "unclosed 'quote")
    assert not has_compiler()


@pytest.mark.skipif(not shutil.which("clang++"), reason="no clang")
def test_clang_compiles_for_two_threads(monkeypatch):
    """Weights that start at odd addresses once crashed it, and threads once needed a library that it may lack."""
    monkeypatch.setenv("CXX", "clang++ -pipe")
    words = [*tiny("sac", steps=48), "network.hidden=[128,128]", "agent.batch_size=64", "trainer.threads=2"]
    assert rltrain.train(*words, "compile=true").summary["backend"] == "compiled"


@needs_compiler
def test_compiling_does_not_import_sympy():
    program = f"""if True:
        import sys, rltrain
        assert rltrain.train(*{tiny()}, "compile=true").summary["backend"] == "compiled"
        assert "sympy" not in sys.modules
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
