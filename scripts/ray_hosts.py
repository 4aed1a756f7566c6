"""A Ray cluster of test hosts: network namespaces with no route out. It needs Linux, iproute2 and root.

    .venv/bin/python scripts/ray_hosts.py COMMAND...   runs it on the head of two hosts; {address} is the cluster's

At start-up Ray asks cloud metadata services and looks up a route to a public address, even with usage statistics
off. The tests and benchmarks therefore start it only in here.
"""

import contextlib
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

RAY = str(Path(sys.executable).with_name("ray"))
HEAD_IP, WORKER_IP = "10.77.0.1", "10.77.0.2"
ADDRESS = f"{HEAD_IP}:6379"
TOKEN = secrets.token_hex(32)  # Every node of a cluster must have the same one.


class NoNamespaces(Exception):
    pass


class Host:
    def __init__(self, name: str, home: Path) -> None:
        self.name, self.home = name, home

    def command(self, *words: str) -> list[str]:
        settings = [f"HOME={self.home}", f"RAY_TMPDIR={self.home}", "RAY_USAGE_STATS_ENABLED=0"]
        settings += ["RAY_AUTH_MODE=token", f"RAY_AUTH_TOKEN={TOKEN}"]
        cache = os.environ.get("RLTRAIN_CACHE_DIR", Path.home() / ".cache/rltrain")
        return ["ip", "netns", "exec", self.name, "env", *settings, f"RLTRAIN_CACHE_DIR={cache}", *words]

    def run(self, *words: str) -> None:
        subprocess.run(self.command(*words), check=True, stdout=subprocess.DEVNULL)

    def kill(self) -> None:
        """Every process on it."""
        for pid in subprocess.run(["ip", "netns", "pids", self.name], capture_output=True).stdout.split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)


@contextlib.contextmanager
def host() -> Iterator[Host]:
    """With loopback only."""
    name = f"rltrain-{uuid.uuid4().hex[:8]}"
    try:
        subprocess.run(["ip", "netns", "add", name], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise NoNamespaces(f"cannot make a network namespace, without which Ray is not started: {error}") from error
    # Under /tmp, since Ray's socket paths must be short.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        made = Host(name, Path(home))
        try:
            (made.home / "ray_bootstrap_config.yaml").write_text("{}")
            made.run("ip", "link", "set", "lo", "up")
            yield made
        finally:
            made.kill()
            subprocess.run(["ip", "netns", "delete", name], check=True)


@contextlib.contextmanager
def cluster() -> Iterator[tuple[Host, Host]]:
    """A head and a worker with two CPUs each, joined by one cable."""
    with host() as head, host() as worker:
        head.run("ip", "link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", worker.name)
        roles = ["--head", "--include-dashboard=false", "--disable-usage-stats"], [f"--address={ADDRESS}"]
        for node, ip in ((head, HEAD_IP), (worker, WORKER_IP)):
            node.run("ip", "address", "add", f"{ip}/24", "dev", "cable")
            node.run("ip", "link", "set", "cable", "up")
        for node, ip, role in zip((head, worker), (HEAD_IP, WORKER_IP), roles, strict=True):
            node.run(RAY, "start", *role, f"--node-ip-address={ip}", "--num-cpus=2", "--object-store-memory=100000000")
        yield head, worker


if __name__ == "__main__":
    with cluster() as (first, _):
        status = subprocess.run(
            first.command(*(word.replace("{address}", ADDRESS) for word in sys.argv[1:]))
        ).returncode
    sys.exit(status)
