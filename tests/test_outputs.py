"""The files that verbs write: reserved before the work, never replaced, and fit for a paper."""

import csv
import json
import os
from pathlib import Path

import pytest

import ranwm.evaluate
from ransim_fast import InputError
from ranwm.cli import main
from ranwm.reporting.new_files import reserved

EVALUATE = "evaluate --controllers tuned lookahead --episodes 3"
# With a name that none of them knows, so a path that is not checked first gives another message.
OUTPUTS = [
    *(
        (f"{verb} --{option}", suffix)
        for verb in (
            "evaluate --controllers none",
            "validate --controllers none",
            "adhoc evaluate --policies none",
            "adhoc validate --policies none",
            "logs whatif none none",
        )
        for option, suffix in (("csv", ".csv"), ("report", ".pdf"), ("table", ".tex"))
    ),
    ("logs import none --out", ".parquet"),
    ("sweep --vary none=1 --report", ".svg"),
    ("play --controllers none --out", ".html"),
    ("adhoc play --policies none --out", ".html"),
]


@pytest.mark.parametrize(("line", "suffix"), OUTPUTS)
def test_a_path_is_refused_before_the_work(refused, line, suffix):
    Path(f"old{suffix}").write_text("kept")
    assert "exists already" in refused(f"{line} old{suffix}")
    assert "folders is a file" in refused(f"{line} old{suffix}/new{suffix}")
    assert "cannot write" in refused(f"{line} deep/{'n' * 240}{suffix}")
    with reserved(Path(f"taken{suffix}")):
        assert "another run is about to write" in refused(f"{line} ./taken{suffix}")
    assert suffix == ".csv" or "must end in" in refused(f"{line} new.png")
    assert "none" in refused(f"{line} made/new{suffix}")
    assert os.listdir() == [f"old{suffix}"]
    assert Path(f"old{suffix}").read_text() == "kept"


def test_one_path_cannot_serve_two_outputs(refused):
    assert "two outputs" in refused(f"{EVALUATE} --csv a.md --table ./a.md")
    assert "exists already" in refused(f"{EVALUATE} --csv a --table a/b.md")


def test_a_file_that_appears_during_the_run_loses_nothing(run, capsys, monkeypatch):
    def intrude(*_):
        Path("numbers.csv").write_text("another program's")
        return 1.0

    monkeypatch.setattr(ranwm.evaluate, "time_decisions", intrude)
    with pytest.raises(SystemExit):
        main(f"{EVALUATE} --csv numbers.csv --table t.md --json".split())
    printed = capsys.readouterr()
    cost = json.loads(printed.out)["controllers"]["tuned"]["cost"]
    assert "see numbers-2.csv" in printed.err
    assert Path("numbers.csv").read_text() == "another program's"
    assert str(cost) in Path("numbers-2.csv").read_text()
    assert f"{cost:.2f}" in Path("t.md").read_text()


def test_a_failed_call_frees_its_path(run):
    with pytest.raises(InputError, match="none"):
        ranwm.evaluate.evaluate(["none"], csv="numbers.csv")
    result = run(f"{EVALUATE} --csv numbers.csv")
    with Path("numbers.csv").open(newline="") as file:
        table = {(row["controller"], row["metric"]): row["value"] for row in csv.DictReader(file)}
    lookahead = result["controllers"]["lookahead"]
    assert float(table["lookahead", "gain"]) == lookahead["gain"]
    assert float(table["lookahead", "latency_ms.xr.p99"]) == lookahead["latency_ms"]["xr"]["p99"]
