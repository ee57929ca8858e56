import json
import shutil
from pathlib import Path

import pytest

import ranwm
from ranwm import collect, trainer
from ranwm.adhoc.policies import run_policy
from ranwm.adhoc.sequences import ARRAYS, load_recordings
from ranwm.controllers import PRETRAINED
from ranwm.data.dataset import array_names, digest
from ranwm.models.causal import CausalModel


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


@pytest.mark.parametrize(("loss", "calls"), [("loss", 24 + 5), ("proposal_loss", 2)])
def test_interrupted_training_resumes_to_the_same_weights(run, short, monkeypatch, loss, calls):
    run(f"collect --episodes 4 {short} --branches 3 --out data")
    line = "train --data data --model causal --steps 8 --width 16"
    run(f"{line} --out whole")
    monkeypatch.setattr(trainer, "CHECKPOINT_EVERY_S", 0)
    interrupt_after(monkeypatch, CausalModel, loss, calls)
    with pytest.raises(SystemExit, match="130"):
        run(f"{line} --out parts")
    assert Path("parts/model.checkpoint").exists()
    run(f"{line} --out parts")
    assert (
        Path("parts/weights.safetensors").read_bytes()
        == Path("whole/weights.safetensors").read_bytes()
    )


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-40])


def test_damaged_foreign_and_newer_folders_are_refused_by_name(run, refused, short):
    run(f"collect --episodes 2 {short} --out data")
    assert "data holds a data set, not a controller" in refused("evaluate --controllers data")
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
        digest(recordings.episodes[0][name] for name in ARRAYS) == manifest["shards"][0]["digest"]
    )
    metrics = run_policy(samples / "policy", recordings.scenarios[0], [0])
    assert metrics["served_rounds"] == pytest.approx(expected["policy"])
