import json
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import numpy as np
import pytest

import ranwm
from ransim_fast import InputError
from ranwm import collect
from ranwm.adhoc.policies import run_policy
from ranwm.adhoc.training.recordings import ARRAYS, load_recordings
from ranwm.learning import loop
from ranwm.ran.control.baselines import PRETRAINED
from ranwm.ran.specialists.causal import CausalModel
from ranwm.ran.specialists.data import forks
from ranwm.ran.specialists.data.dataset import array_names
from ranwm.ran.specialists.data.pools import make_pools
from ranwm.runtime import files, jobs, progress, storage
from ranwm.runtime.shards import digest, open_checked
from ranwm.runtime.stored_array import StoredArray


def interrupt_after(monkeypatch, owner, name, calls):
    real, count = getattr(owner, name), iter(range(calls, -1, -1))

    def failing(*arguments):
        if not next(count):
            monkeypatch.setattr(owner, name, real)
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(owner, name, failing)


@pytest.mark.parametrize(
    "line", ["collect --episodes 1", "tune --rule queue", "demo", "study --preset tiny"]
)
def test_a_folder_that_is_not_empty_is_left_alone(refused, line):
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    assert "not empty" in refused(f"{line} --out out")
    assert "is a file" in refused(f"{line} --out out/notes.txt")
    assert [(path.name, path.read_text()) for path in Path("out").iterdir()] == [
        ("notes.txt", "mine")
    ]


def test_an_interrupted_collection_resumes_to_the_same_digest(run, refused, monkeypatch):
    line = "collect --episodes 6 --threads 1"
    whole = run(f"{line} --out whole")
    interrupt_after(monkeypatch, collect, "simulate", 2)
    with pytest.raises(SystemExit, match="130"):
        run(f"{line} --out parts")
    kept = {path: path.stat().st_mtime_ns for path in Path("parts").glob("*.npy")}
    assert "unfinished" in refused("train --data parts --model obs --out m")
    assert "other settings" in refused(f"{line} --seed 1 --out parts")
    assert run(f"{line} --out parts")["digest"] == whole["digest"]
    assert len(kept) == 6
    assert all(path.stat().st_mtime_ns == written for path, written in kept.items())
    assert "not empty" in refused(f"{line} --out parts")


@pytest.mark.parametrize(
    ("loss", "calls", "size"),
    [("loss", 24 + 5, "16"), ("proposal_loss", 2, "16"), ("loss", 24 + 5, "32 --muon")],
)
def test_interrupted_training_resumes_to_the_same_weights(
    run, short, monkeypatch, loss, calls, size
):
    run(f"collect --episodes 4 {short} --branches 3 --out data")
    line = f"train --data data --model causal --steps 8 --width {size}"
    run(f"{line} --out whole")
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
    interrupt_after(monkeypatch, CausalModel, loss, calls)
    with pytest.raises(SystemExit, match="130"):
        run(f"{line} --out parts")
    assert Path("parts/model.checkpoint").exists()
    run(f"{line} --out parts")
    assert (
        Path("parts/weights.safetensors").read_bytes()
        == Path("whole/weights.safetensors").read_bytes()
    )


def test_a_second_run_is_kept_out_of_a_folder_and_a_stage_waits(run, monkeypatch):
    real, entered, may_go_on, simulated = collect.simulate, Event(), Event(), []

    def slow(*arguments):
        simulated.append(arguments)
        entered.set()
        assert may_go_on.wait(60)
        return real(*arguments)

    monkeypatch.setattr(collect, "simulate", slow)
    monkeypatch.setattr(progress, "note", lambda text: "waiting" in text and may_go_on.set())
    with ThreadPoolExecutor() as pool:
        first = pool.submit(collect.collect, 1, Path("out"))
        assert entered.wait(60)
        line = [sys.executable, "-m", "ranwm", "collect", "--episodes", "1", "--out", "out"]
        second = subprocess.run(line, capture_output=True, text=True)
        jobs.stage(collect.collect, Path("out"), episodes=1)
    assert second.returncode == 2 and "another run is working in out" in second.stderr
    assert first.result()["episodes"] == len(simulated) == 1
    assert not list(Path("out").glob(".*"))


@pytest.mark.parametrize("order", "CF")
def test_a_stored_array_reads_what_indexing_gives(tmp_path, order):
    whole = np.arange(60, dtype=np.float32).reshape(3, 5, 4).copy(order)
    np.save(path := tmp_path / "a.npy", whole)
    stored, equal = StoredArray(path), np.testing.assert_array_equal
    equal(stored[1:9], whole[1:])
    equal(stored.take([(2, 4), (0, 1)]), whole[[2, 0], [4, 1]])
    equal(
        stored.stretches([(2, 2), (1, -1), (1, -3)], 3, axis=1),
        whole[[[2], [1], [1]], [[2, 3, 4], [0, 0, 1], [0, 0, 0]]],
    )
    if order == "C":
        cut_short(path)
        with pytest.raises(InputError, match="cut short while it was in use"):
            stored[2:]


def test_training_keeps_no_data_in_memory(run):
    run("collect --episodes 16 --branches 16 --out data")  # far more than an open file's buffer
    data = ranwm.load_dataset("data")
    tracemalloc.start()
    pools, _ = make_pools([data], forks.ARRAYS)
    batch = forks.draw_forks(pools[0], np.random.default_rng(0), 2, np.ones(5))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(batch.history) == 2
    assert peak_bytes < sum(path.stat().st_size for path in Path("data").iterdir()) / 10


def test_a_job_killed_as_it_finishes_resumes(run, refused, short, monkeypatch):
    line = f"tune --rule queue {short} --episodes 1 --generations 2 --out out"
    write_json = files.write_json

    def stopping_after_the_manifest(path, content):
        write_json(path, content)
        if path.name == storage.MANIFEST:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(files, "write_json", stopping_after_the_manifest)
        run(line)
    stored = Path("out/manifest.json").read_bytes()
    run(line)
    assert [(p.name, p.read_bytes()) for p in Path("out").iterdir()] == [("manifest.json", stored)]
    assert "it holds a finished result" in refused(line)


def test_a_write_that_fails_is_named_and_leaves_no_part_of_a_file(run, refused):
    resource = pytest.importorskip("resource")
    line, before = "collect --episodes 6 --threads 1", resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, before[1]))
    try:
        message = refused(f"{line} --out parts")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert "cannot write parts/00000.observations.npy" in message
    assert [path.name for path in Path("parts").iterdir()] == ["unfinished.json"]
    assert run(f"{line} --out parts")["digest"] == run(f"{line} --out whole")["digest"]


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-40])


def test_damaged_foreign_and_newer_folders_are_refused_by_name(run, refused, short):
    run(f"collect --episodes 2 {short} --out data")
    assert "data holds a data set, not a controller" in refused("evaluate --controllers data")
    run(f"collect --episodes 2 {short} --seed 5 --out other")
    shutil.copy("other/00000.costs.npy", "data")
    assert "data/00000.*.npy are damaged, or belong" in refused(
        "train --data data --model obs --out m"
    )
    cut_short(Path("data/00000.actions.npy"))
    assert "00000.actions.npy is cut short" in refused("train --data data --model obs --out m")

    shutil.copytree(PRETRAINED / "causal", "mine")
    cut_short(Path("mine/weights.safetensors"))
    assert "controller in mine is damaged: weights" in refused("evaluate --controllers mine")
    manifest = Path("mine/manifest.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    assert "format version 99" in refused("evaluate --controllers mine")
    cut_short(manifest)
    assert "manifest.json is damaged" in refused("evaluate --controllers mine")


def test_samples_stored_in_format_1_still_load_whole(run):
    samples = Path(__file__).parent / "stored" / "format-1"
    data = ranwm.load_dataset(samples / "data")
    for shard, entry in zip(data.shards, data.manifest["shards"], strict=True):
        assert digest(shard[name] for name in array_names(True)) == entry["digest"]
    expected = json.loads((samples / "expected.json").read_text())
    for name in ("fixed", "obs", "latent", "causal"):
        episodes = ranwm.run_episodes(samples / name, data.scenarios[0], [0])
        assert episodes.actions[0, 0].ravel() == pytest.approx(expected[name], abs=1e-3)

    recordings, manifest = load_recordings(samples / "adhoc-data")
    assert (
        digest(recordings.episodes[0][name][:] for name in ARRAYS)
        == manifest["shards"][0]["digest"]
    )
    metrics = run_policy(samples / "policy", recordings.scenarios[0], [0])
    assert metrics["served_rounds"] == pytest.approx(expected["policy"])


def test_samples_that_name_a_trace_users_code_or_a_log_still_load_whole(run, examples):
    samples = Path(__file__).parent / "stored" / "format-1"
    expected = json.loads((samples / "expected.json").read_text())
    shutil.copytree(examples, "examples")
    data = ranwm.load_dataset(samples / "traced-data")  # its trace is long gone
    assert data.scenarios[0].traces["ai"].file == "jobs.csv"
    assert open_checked(data.shards[0], data.manifest["shards"][0])["actions"].shape == (1, 6, 5)
    for name in ("own-rule", "own-model"):
        episodes = ranwm.run_episodes(
            samples / name, data.scenarios[0].replace({"slices.ai.trace": False}), [0]
        )
        assert episodes.actions[0, 0] == pytest.approx(expected[name], abs=1e-3)
    found = run(f"logs whatif {samples}/log-model {samples}/log.csv --set prb=2")["targets"]
    for name, forecast in expected["log-model"].items():
        assert list(found[name].values()) == [
            pytest.approx(v, rel=1e-3, abs=1e-3) for v in forecast.values()
        ]
