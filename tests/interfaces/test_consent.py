"""Code that only a stored manifest names."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import ranwm
from ransim_fast import InputError
from ranwm.runtime import consent

SAMPLES = Path(__file__).parents[1] / "learning" / "stored" / "format-1"
LEAVES_A_MARK = "\nopen('ran', 'w').close()\n"


@pytest.fixture
def new_process(run, monkeypatch):
    """Forgets what this process has imported and consented to."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def forget():
        consent._given.clear()
        for name in [n for n in sys.modules if n.split(".")[0].rstrip("_") in ("helper", "theirs")]:
            del sys.modules[name]

    yield forget
    forget()


def theirs(examples, sample, rule, model=None):
    shutil.copytree(SAMPLES / sample, "theirs")
    code = (examples / "rule.py").read_text() + (examples / "ridge.py").read_text()
    Path("theirs/helper.py").write_text(code + LEAVES_A_MARK)
    manifest = json.loads(Path("theirs/manifest.json").read_text()) | {"rule": rule}
    if model:
        manifest["model"]["reference"] = model
    Path("theirs/manifest.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    ("sample", "rule", "model"),
    [
        ("own-rule", "theirs/helper.py:proportional", None),
        ("own-rule", "theirs.helper:proportional", None),
        ("own-model", "examples/rule.py:proportional", "theirs/helper.py:Ridge"),
    ],
)
def test_a_colleagues_code_runs_only_once_trusted(
    run, refused, new_process, examples, sample, rule, model
):
    shutil.copytree(examples, "examples")
    theirs(examples, sample, rule, model)
    for line in ("evaluate --controllers", "collect --episodes 1 --out d --controller"):
        message = refused(f"{line} theirs")
        assert str(Path("theirs/helper.py").resolve()) in message
        assert "ranwm trust theirs" in message
    assert run("trust theirs")["trusted"] and not Path("ran").exists()
    new_process()
    assert ranwm.load_controller("theirs").rule == rule and Path("ran").exists()


def test_a_data_set_and_an_installed_function_need_consent_too(refused, new_process, examples):
    theirs(examples, "traced-data", "theirs/helper.py:proportional")
    assert "ranwm trust theirs" in refused("train --data theirs --model obs --out m")
    assert len(ranwm.load_dataset("theirs").costs) == 1 and not Path("ran").exists()
    shutil.rmtree("theirs")
    theirs(examples, "own-model", "queue", "os:getcwd")
    assert "ranwm trust theirs" in refused("evaluate --controllers theirs")


def test_a_changed_example_is_not_ours(new_process, examples):
    shutil.copytree(examples, "examples")
    Path("examples/numba.py").write_text(LEAVES_A_MARK)
    with pytest.raises(InputError, match="ranwm trust"):
        ranwm.load_controller(SAMPLES / "own-rule")


def test_what_users_trained_opens_at_once_but_only_with_their_file(
    run, new_process, examples, short, monkeypatch
):
    shutil.copy(examples / "ridge.py", "helper.py")
    run(f"collect --episodes 2 {short} --branches 1 --out data")
    run("train --data data --model helper:Ridge --out model")
    new_process()
    assert type(ranwm.load_controller("model").model.own).__name__ == "Ridge"
    new_process()
    Path("theirs").mkdir(), monkeypatch.chdir("theirs")
    Path("helper.py").write_text(LEAVES_A_MARK)
    with pytest.raises(InputError, match="ranwm trust"):
        ranwm.load_controller("../model")
    assert not Path("ran").exists()
