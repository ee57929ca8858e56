import os
import re
import shlex
import shutil
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import pytest

import ransim_fast
import ranwm
from ransim_fast import Scenario
from ransim_fast.adhoc import AdHocScenario
from ranwm.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)
LINK = re.compile(r"\]\((?!http)([^)#]*)#?([^)]*)\)")
generate = module_from_spec(spec := spec_from_file_location("generate", ROOT / "docs/generate.py"))
spec.loader.exec_module(generate)

# Added to the commands, so that they finish in seconds.
SMALL = {
    "tune": "--episodes 1 --generations 2",
    "adapt": "--minutes 0.005 --episodes 2",
    "collect": "--episodes 3",
    "ranwm evaluate": "--episodes 2 --samples 8 --iterations 1",
    "adhoc evaluate": "--episodes 1",
    "validate": "--episodes 1 --states 2 --futures 2",
    "sweep": "--episodes 2 --tuning-episodes 1 --generations 1",
    "--model causal": "--steps 3 --width 16",
    "logs fit": "--steps 3",
}
# Slurm's two commands, standing in on this machine's loopback.
SLURM = {
    "sbatch": 'cp "$1" job.sh; setsid bash job.sh >/dev/null 2>&1 & echo "Submitted batch job $!"',
    "scancel": 'kill -- -"$1"',
}
ONE_NODE = {
    "=16": "=1",
    "jobs=4": "jobs=1",
    "100_000": "4",
    'interface="ib0"': 'interface="lo", scheduler_options={"dashboard_address": "127.0.0.1:0"}',
}


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("name", generate.PAGES)
def test_the_reference_is_current(name):
    written = (ROOT / "docs" / "reference" / f"{name}.md").read_text()
    assert written == generate.page(name), "run `make docs`"


@pytest.mark.parametrize("package", [ranwm, ransim_fast], ids=lambda package: package.__name__)
def test_the_reference_has_all_that_a_package_exports(package):
    exported = {name for name in package.__all__ if not name.isupper()}
    assert exported == set(generate.PUBLIC[package.__name__])


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    names = {}
    is_followed_by_hand = page.name in ("README.md", "tutorial.md") or page.parent.name == "how-to"
    for language, title, block in BLOCK.findall(page.read_text()):
        if "SLURMCluster" in block:
            block = on_stand_in_slurm(block, monkeypatch)
        if title or language == "toml":
            Path(title or "shown.toml").write_text(block)
        if language == "toml":
            (AdHocScenario if "adhoc" in page.name else Scenario).load(title or "shown.toml")
        elif language == "python" and not title:
            exec(block, names)
        elif language == "sh" and is_followed_by_hand:
            for line in block.splitlines():
                run_small(shlex.split(line, comments=True))
    for name in ("mine", "my_rules"):
        sys.modules.pop(name, None)


def run_small(words):
    if words[0] == "make":
        assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text()
        return
    line = f" {' '.join(words)} "
    smaller = [flags for start, flags in SMALL.items() if f" {start} " in line]
    main([*words[1:], *" ".join(smaller).split()])


def on_stand_in_slurm(block, monkeypatch):
    if sys.platform != "linux":
        pytest.skip("the stand-in for Slurm needs Linux")
    for name, script in SLURM.items():
        Path(name).write_text(f"#!/bin/bash\n{script}\n")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
    for shown, small in ONE_NODE.items():
        block = block.replace(shown, small)
    return block


def test_the_readme_links_to_every_page():
    linked = {ROOT / target for target, _ in LINK.findall(PAGES[0].read_text())}
    assert set(PAGES[1:]) <= linked


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_a_pages_links_lead_somewhere(page):
    for target, anchor in LINK.findall(page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_source_files_that_a_page_names_exist(page):
    named = re.findall(r"`((?:ranwm|ransim_fast)/[a-z_/.]+)`", page.read_text())
    assert [path for path in named if not (ROOT / path).exists()] == []
