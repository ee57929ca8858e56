import re
import runpy
from pathlib import Path

import pytest

from ransim_fast import Scenario
from ransim_fast.adhoc import AdHocScenario

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_reference_is_current():
    generated = runpy.run_path(ROOT / "docs" / "generate.py")["reference"]()
    assert (ROOT / "docs" / "reference.md").read_text("utf-8") == generated, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs_and_its_links_lead_somewhere(page, tmp_path):
    text, names = page.read_text("utf-8"), {}
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(block, names)
    for block in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        (tmp_path / "shown.toml").write_text(block)
        (AdHocScenario if "adhoc" in page.name else Scenario).load(tmp_path / "shown.toml")
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
