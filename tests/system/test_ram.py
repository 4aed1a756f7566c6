import pytest

from rltrain import UsageError
from rltrain.system import ram


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/slurm/job/step", "slurm/job/memory.max"), ("4:memory:/docker/abc", "memory/memory.limit_in_bytes")],
)
def test_a_container_limit_counts(line, file, tmp_path, monkeypatch):
    (tmp_path / "own").write_text(f"3:cpu:/other\n{line}\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("1000000000\n")
    monkeypatch.setattr(ram, "CGROUPS", tmp_path)
    monkeypatch.setattr(ram, "OWN_CGROUPS", tmp_path / "own")
    ram.require_ram(1000, 800_000, "buffer.capacity")
    with pytest.raises(UsageError, match=r"about 2.0 GB, but .* 1.0 GB .* buffer.capacity below 900000"):
        ram.require_ram(1000, 2_000_000, "buffer.capacity")
