"""Figures and tables as they go into a paper."""

import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ranwm.adhoc import reports as adhoc_reports
from ranwm.ran.reports.evaluation import of_evaluation
from ranwm.ran.reports.sweep import of_sweep
from ranwm.reporting import typeset, vector
from ranwm.reporting.figures import Axis, Figure, Series, log_axis
from ranwm.reporting.marks import short_names
from ranwm.reporting.report import Table

ODD = r"[a]_b & 5% $x^2$ #1 {\bad} ~<i>|*--θ"


def words_of(svg):
    return [text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_figures_are_vectors_of_a_columns_width_with_their_warnings(run):
    Path("odd.toml").write_text(f"name = '{ODD}'\n[control]\nepisode_s = 10")
    line = "evaluate --controllers tuned lookahead --episodes 3 --seed 10000000 --scenario odd.toml"
    rows = run(f"{line} --report f.PDF --table t.tex")["controllers"]
    pdf = Path("f.PDF").read_bytes()
    assert re.findall(rb"/MediaBox \[ 0 0 (\S+)", pdf) == [b"252"] * (4 + 2 * 3)
    assert b"/Subtype /Image" not in pdf and b"/Type3" not in pdf

    run(f"{line} --report f.svg --table t.md")
    words = words_of(Path("f.svg").read_bytes())
    assert 'width="252pt"' in Path("f.svg").read_text()
    assert {"The slowest ai jobs", "deadline, 400 ms", "lookahead *†"} <= {*words}
    assert words.count("* tuned, lookahead: not tuned for this scenario.") == 10
    assert any(word.startswith(ODD) for word in words)

    gain, (low, high) = rows["lookahead"]["gain"], rows["lookahead"]["gain_ci95"]
    cell = f"{gain:+.1%} ({low:+.1%} to {high:+.1%})"
    assert cell in Path("t.md").read_text()
    assert cell.replace("%", r"\%").replace("-", "$-$") in Path("t.tex").read_text()
    for table in ("t.md", "t.tex"):
        assert "tuned on some of these seeds" in Path(table).read_text()


def test_scenarios_with_other_slices_are_drawn_apart_with_their_targets(run):
    Path("a.toml").write_text(
        'extends = "factory"\ncontrol = {period_s = 0.2, episode_s = 4}\n'
        "slices.data.target_mbit_per_s = 40"
    )
    Path("b.toml").write_text("control.episode_s = 4")
    result = run("evaluate --controllers tuned --scenario a.toml b.toml --episodes 2 --table t.md")
    figures = {own.title: own for own in of_evaluation(result).standalone_figures()}
    sla = result["scenarios"]["a"]["controllers"]["tuned"]["sla"]["data"]
    bars, target = figures["data against its target, with 95% intervals, on a"].series
    assert (bars.name, bars.y, target.y) == ("tuned *§", [sla["achieved"]], [40, 40])
    assert figures["Latency of control jobs, on a"].series[-1].name == "deadline, 5 ms"
    assert "Latency of xr jobs, on b" in figures and "Latency of data jobs, on a" not in figures
    assert not any("target" in note for note in figures["Throughput, on b"].notes)
    assert f"| 40.00 Mbit/s | {sla['achieved']:.2f} (" in Path("t.md").read_text()


def test_names_stay_text_in_tables(tmp_path):
    table = Table(ODD, ["name", "x\ny"], [[ODD, "-1.5"], ["two\nlines", "2"]] * 30, [ODD])
    escaped = r"\[a\]\_b &amp; 5% \$x^2\$ \#1 {\\bad} \~&lt;i&gt;\|\*--θ"
    assert f"| {escaped} | -1.5 |\n| two lines | 2 |" in typeset.markdown([table])
    latex = typeset.latex([table])
    assert (
        r"{[}a{]}\_b \& 5\% \$x\textasciicircum{}2\$ \#1 \{\textbackslash{}bad\} "
        r"\textasciitilde{}$<$i$>$$|${*}-{}-{}$\theta$ & $-$1.5 \\"
    ) in latex
    assert latex.count(r"\caption") == 2
    if shutil.which("pdflatex"):
        paper = rf"\documentclass[twocolumn]{{article}}\begin{{document}}x{latex}\end{{document}}"
        (tmp_path / "paper.tex").write_text(paper)
        subprocess.run(["pdflatex", "-interaction=batchmode", "paper"], cwd=tmp_path, check=True)


def test_axes_write_each_tick_in_full_and_once():
    ticks = [words for _, words in log_axis("ms", [0.2, 30]).ticks]
    assert ticks == ["0.2", "0.5", "1", "2", "5", "10", "20"]
    narrow = Figure("t", Axis("x"), Axis("y", percent=True), [Series("a", [0, 1], [0.991, 0.992])])
    percents = [word for word in words_of(vector.drawn([narrow], "svg")) if word.endswith("%")]
    assert len({*percents}) == len(percents) > 2 and "99.1%" in percents


def test_a_sweep_keeps_its_lines_apart_and_its_warnings(run, short):
    keys = "control.delay_s=1,3 radio.bandwidth_mhz=15,20 cost.energy_weight=0.1,0.2"
    line = f"sweep --vary {keys} --episodes 2 {short} --controllers tuned lookahead causal"
    result = run(f"{line} --out out --table out/t.md")
    for figure in of_sweep(result).standalone_figures():
        assert "cost.energy_weight=" in figure.title
        assert len({(own.colour, own.dash) for own in figure.series}) == len(figure.series) >= 4
        assert any("causal was left out at 4 of 8 points" in note for note in figure.notes)
    for name in ("sweep.html", "t.md"):
        text = Path("out", name).read_text()
        assert "left out" in text and "at 8 of 8 points: not tuned" in text


def test_a_sweep_names_the_points_at_which_a_slice_is_hopeless(run, short):
    line = f"sweep --vary slices.ai.deadline_s=0.005,0.6 --episodes 1 {short} --controllers needs"
    (sentence,) = run(f"{line} --out out --table out/t.md")["hopeless"]
    assert "=0.005" in sentence
    for name in ("sweep.html", "t.md"):
        assert "slice ai can never be on time" in Path("out", name).read_text()


def test_a_sweep_draws_a_target_and_marks_who_missed_it(run):
    Path("a.toml").write_text('extends = "factory"\ncontrol.episode_s = 4')
    key = "slices.data.target_mbit_per_s=1,60"
    result = run(f"sweep --vary {key} --scenario a.toml --controllers tuned --episodes 1 --out out")
    rate = next(own for own in of_sweep(result).figures if own.title == "Rate of data")
    achieved = [row["sla_achieved.data"] for row in result["rows"]]
    assert [(own.name, own.y) for own in rate.series] == [
        ("tuned *§", achieved),
        ("target", [1, 60]),
    ]


def test_an_ad_hoc_report_names_its_settings_and_rivals_and_tables_its_curve(run):
    Path("weak.toml").write_text('extends = "manet"\nenergy.battery_j = 0.1')
    result = run(
        "adhoc evaluate --policies savings greedy all-heads leach dmac --scenario weak.toml "
        "--nodes 20 --beacon-loss 0.4 --connectivity 0.7 --curve 0.9 --episodes 2"
    )
    report, rows = adhoc_reports.of_evaluation(result), result["mean"]
    figures = report.standalone_figures()
    for words in [report.title, *(f.about for f in figures), *(t.title for t in report.tables)]:
        assert "weak (with 20 nodes, a beacon loss of 0.4, an asked connectivity of 0.7)" in words

    classic = max(("leach", "dmac"), key=lambda name: rows[name]["served_rounds"])
    assert f"the best classic, {classic}, with" in report.verdict
    assert "classic" in dict(report.terms) and "DMAC" in "".join(report.tables[0].notes)
    rows["savings"]["served_rounds"] = rows["all-heads"]["served_rounds"] = 1e3
    assert "the central reference, greedy, with" in adhoc_reports.verdict(rows, "Here")

    curve = {tuple(cells[:2]): cells[3] for cells in report.tables[1].rows}
    assert {("greedy", "0.7"), ("dmac", "-")} < {*curve}
    served = result["curve"]["greedy"][0]["served_rounds"]
    assert curve["greedy", "0.9"].startswith(f"{served:.0f} (")
    assert ["curve at 0.9", "greedy", "served_rounds", served] in report.numbers


def test_a_lifetime_is_never_negative_nor_a_death_if_cut_off():
    def row(cut_off):
        metrics = dict.fromkeys(adhoc_reports.FIGURES, 0.5) | {"first_death": 40}
        return metrics | {"first_death_cut_off": cut_off, "ci95": {"first_death": [-90, 170]}}

    rows = {"wide": row(0), "capped": row(0.5)}
    result = {"episodes": 2, "seed": 0, "scenarios": {"s": rows}, "mean": rows}
    report = adhoc_reports.of_evaluation(result)
    deaths = next(own for own in report.figures if own.title.startswith("First death"))
    assert [(own.name, [*own.low]) for own in deaths.series] == [
        ("wide", [0]),
        ("capped", []),
        ("at least", []),
    ]
    assert [cells[-1] for cells in report.tables[0].rows] == ["40 (0 to 170)", ">40"]


@pytest.mark.parametrize(
    ("names", "short"),
    [
        (["runs/a/mine", "tuned", "w/o search"], ["mine", "tuned", "w/o search"]),
        (["runs/a/mine", "runs/b/mine/"], ["a/mine", "b/mine"]),
        (["mine", "runs/a/mine", "runs/a/rule.py:f"], ["mine", "a/mine", "rule.py:f"]),
    ],
)
def test_a_key_shows_no_more_of_a_path_than_it_must(run, names, short):
    for folder in ("runs/a/mine", "runs/b/mine"):
        Path(folder).mkdir(parents=True)
    Path("runs/a/rule.py").touch()
    assert [*short_names(names).values()] == short
