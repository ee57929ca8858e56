"""A real scheduler and real worker processes on loopback, started as the docs say."""

import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import CancelledError
from pathlib import Path

import pytest
from distributed import Client

from ranwm.runtime.parallel import cluster, workers
from ranwm.runtime.shards import Shard


class Dask:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self.address = f"tcp://127.0.0.1:{free_port()}"
        self.scheduler = self.start("scheduler", "--port", self.address.rpartition(":")[2])
        self.client = Client(self.address, timeout=60, set_as_default=False)

    def start(self, *words):
        quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [Path(sys.executable).with_name("dask"), *words, *quiet]
        self.processes.append(subprocess.Popen(command, cwd=self.folder, stderr=subprocess.DEVNULL))
        return self.processes[-1]

    def worker(self, *words):
        before = len(self.client.nthreads())
        process = self.start("worker", self.address, "--no-nanny", "--nthreads", "1", *words)
        self.client.wait_for_workers(before + 1, timeout=60)
        return process

    def stop(self, worker):
        before = len(self.client.nthreads())
        worker.kill()
        while len(self.client.nthreads()) == before:
            time.sleep(0.05)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.client.close()
        for process in self.processes:
            process.kill(), process.wait()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with Dask(tmp_path_factory.mktemp("elsewhere")) as started:
        started.worker()
        yield started


def without_timing(result):
    return {name: row | {"decision_ms": 0} for name, row in result["controllers"].items()}


def test_every_verb_gives_a_local_runs_result(run, dask, short):
    def both(line):
        far = run(f"{line.format('far')} --cluster {dask.address}")
        return run(f"{line.format('near')} --threads 2"), far

    near, far = both(f"collect --episodes 7 --branches 2 {short} --out {{}}-data")
    assert near["digest"] == far["digest"]
    near, far = both(f"tune --rule lookahead {short} --episodes 2 --generations 2 --out {{}}")
    assert near == far
    near, far = both(f"evaluate --controllers far causal-cell {short} --episodes 6 --samples 8")
    assert without_timing(near) == without_timing(far)
    near, far = both("adhoc collect --episodes 2 --duration-s 20 --out {}-nodes")
    assert near["digest"] == far["digest"]
    near, far = both("adhoc evaluate --policies wm-cluster leach --episodes 2 --duration-s 20")
    assert near == far
    assert not list(dask.folder.iterdir())


def test_a_trace_and_a_rule_reach_workers_that_lack_their_files(run, dask, examples, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    rule = (examples / "rule.py").read_text()
    assert "\nfrom ransim_fast import COMPUTE" in rule  # which only the rule's body names
    Path("only_here.py").write_text(rule.replace("\nfrom ransim_fast", "\nlazy from ransim_fast"))
    Path("jobs.csv").write_text("time\n" + "\n".join(str(t / 7) for t in range(70)))
    Path("s.toml").write_text(
        'extends = "nominal"\nslices.ai.trace = {file = "jobs.csv", time = "time"}'
    )
    line = "collect --episodes 2 --scenario s.toml --rule only_here:proportional --out"
    near, write = run(f"{line} near"), cluster._packed
    monkeypatch.setattr(
        cluster, "_packed", lambda work: Path("jobs.csv").unlink(missing_ok=True) or write(work)
    )
    assert run(f"{line} far --cluster {dask.address}")["digest"] == near["digest"]


def test_the_digest_survives_a_worker_killed_midway(run, dask, monkeypatch):
    line = "collect --episodes 240 --variations 24 --out"
    near, doomed, write, stored = run(f"{line} near"), dask.worker(), Shard.write, []

    def write_then_kill(shard, arrays):
        write(shard, arrays)
        stored.append(shard.index)
        if len(stored) >= 6:
            doomed.kill()

    monkeypatch.setattr(Shard, "write", write_then_kill)
    assert run(f"{line} far --cluster {dask.address}")["digest"] == near["digest"]
    assert doomed.wait() == -9 and len(stored) >= 24


@pytest.mark.parametrize(
    "kind", [TimeoutError, CancelledError, ConnectionResetError, StopIteration, SystemExit]
)
def test_a_pieces_own_error_comes_back_as_it_is(dask, kind):
    def fail(item, advance):
        raise kind("from the piece")

    with pytest.raises(kind, match="from the piece"), workers(1, dask.address) as pool:
        pool.map(fail, [0, 1])
    assert dask.client.nthreads()


def test_an_error_that_cannot_be_pickled_comes_back_in_words(dask):
    def fail(item, advance):
        raise ValueError("from the piece", threading.Lock())

    with pytest.raises(RuntimeError, match="from the piece"), workers(1, dask.address) as pool:
        pool.map(fail, [0])


def test_a_worker_of_another_version_is_named(refused, dask):
    other = dask.worker("--preload", "import ranwm; ranwm.__version__ = '0.0.1'")
    message = refused(f"collect --episodes 1 --out data --cluster {dask.address}")
    dask.stop(other)
    assert "worker tcp://127.0.0.1" in message and "has ranwm version 0.0.1" in message
    assert not Path("data").exists()


def test_an_unreachable_scheduler_is_named(refused, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_S", 0.3)
    for address in (f"127.0.0.1:{free_port()}", "odd://127.0.0.1:1", "127.0.0.1:port"):
        message = refused(f"collect --episodes 1 --out data --cluster {address}")
        assert f"cannot reach a Dask scheduler at '{address}'" in message
    assert not Path("data").exists()


def test_a_cluster_that_is_empty_or_lost_stops_the_job(run, refused, monkeypatch, tmp_path_factory):
    line, write = "collect --episodes 60 --variations 12 --out data", Shard.write
    with Dask(tmp_path_factory.mktemp("doomed")) as doomed:
        with monkeypatch.context() as impatient:
            impatient.setattr(cluster, "NO_WORKERS_S", 0.5)
            assert "has had no workers" in refused(f"{line} --cluster {doomed.address}")
        doomed.worker()
        monkeypatch.setattr(cluster, "AT_ONCE", (2, 2))  # or all might be done before the kill
        monkeypatch.setattr(Shard, "write", lambda *own: (write(*own), doomed.scheduler.kill()))
        assert "lost the Dask scheduler" in refused(f"{line} --cluster {doomed.address}")
    assert run(line)["digest"] == run(f"{line}2")["digest"]
