"""The committed project, installed three ways, each into a new environment outside the checkout."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
UV = Path(sys.executable).with_name("uv")  # it links cached packages, where pip unpacks them anew


def call(*words, **options):
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, **options).stdout


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    call("git", "clone", "-q", ROOT, folder / "clone")
    call(sys.executable, "-m", "build", "--outdir", folder, folder / "clone")  # by way of the sdist
    return folder


def test_the_wheel_has_its_types_and_nothing_stray(built):
    names = zipfile.ZipFile(next(built.glob("*.whl"))).namelist()
    assert {"ransim_fast/_core/engine.pyi", "ransim_fast/py.typed", "ranwm/py.typed"} <= set(names)
    assert {name.split("/")[0].split("-")[0] for name in names} == {"ransim_fast", "ranwm"}


@pytest.mark.parametrize("source", ["*.whl", "*.tar.gz", "git"])
def test_the_demo_runs(built, source, tmp_path):
    call(UV, "venv", "-q", "--python", sys.executable, env := tmp_path / "env")
    wanted = f"git+{ROOT.as_uri()}" if source == "git" else next(built.glob(source))
    call(UV, "pip", "install", "-q", "--python", env, "-c", ROOT / "requirements.txt", wanted)
    clean = {"cwd": tmp_path, "env": {"HOME": str(tmp_path)}}
    found = json.loads(call(env / "bin/ranwm", "demo", "--episodes", "2", "--json", **clean))
    assert found["controllers"]["causal-cell"]["gain"] > 0 and (tmp_path / found["page"]).exists()
    line = "adhoc evaluate --policies wm-cluster --episodes 1 --duration-s 5"
    assert b"wm-cluster" in call(env / "bin/ranwm", *line.split(), **clean)
