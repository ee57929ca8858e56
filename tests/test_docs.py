import os
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from ransim_fast import Scenario
from ransim_fast.adhoc import AdHocScenario
from ranwm.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)

# Added to a how-to's commands, so that they finish in seconds.
SMALL = {
    "tune": "--episodes 1 --generations 2",
    "adapt": "--minutes 0.005 --episodes 2",
    "collect": "--episodes 3",
    "evaluate": "--episodes 2 --samples 8 --iterations 1",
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


def test_the_reference_is_current():
    generated = runpy.run_path(ROOT / "docs" / "generate.py")["reference"]()
    assert (ROOT / "docs/reference/keys.md").read_text() == generated, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    names = {}
    for language, title, block in BLOCK.findall(page.read_text()):
        if "SLURMCluster" in block:
            block = on_stand_in_slurm(block, monkeypatch)
        if title or language == "toml":
            Path(title or "shown.toml").write_text(block)
        if language == "toml":
            (AdHocScenario if "adhoc" in page.name else Scenario).load(title or "shown.toml")
        elif language == "python" and not title:
            exec(block, names)
        elif language == "sh" and page.parent.name == "how-to":
            for line in block.splitlines():
                smaller = [flags for start, flags in SMALL.items() if f" {start} " in line]
                main(shlex.split(" ".join([line, *smaller]))[1:])
    for name in ("mine", "my_rules"):
        sys.modules.pop(name, None)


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_source_files_that_a_page_names_exist(page):
    named = re.findall(r"`((?:ranwm|ransim_fast)/[a-z_/.]+)`", page.read_text())
    assert [path for path in named if not (ROOT / path).exists()] == []
