"""What a result says in words, on pages and in the terminal, and that it leaves nothing out."""

from pathlib import Path

import pytest

from ranwm import evaluate, sweep
from ranwm.logs.reports import of_whatif
from ranwm.ran.reports.comparison import verdict
from ranwm.ran.reports.evaluation import of_evaluation
from ranwm.ran.reports.slices import target_figures
from ranwm.ran.reports.sweep import of_sweep


def row(*costs, is_constant=False, **slas):
    return {
        "cost": sum(costs) / len(costs),
        "episode_costs": costs,
        "is_constant": is_constant,
        "sla": slas,
    }


def sla(achieved, violations=0.0):
    known = {"metric": "on_time", "target": 0.999, "achieved_ci95": None}
    return known | {"achieved": achieved, "violations": violations, "met": achieved >= 0.999}


def test_the_headline_is_the_gain_over_the_best_rule():
    rows = {
        "poor": row(30, 60, is_constant=True),
        "rule": row(10, 20, is_constant=True),
        "twin": row(9, 15.5),
        "model": row(8, 16),
    }
    first, second = verdict(rows, "Here").split(" It saved ")[1:]
    assert first == "20.0% (95% interval 20.0% to 20.0%) over the best rule here, rule, at 15.00."
    assert "may be equal) over the next best, twin" in second


@pytest.mark.parametrize(
    ("kept", "words"),
    [
        (
            sla(0.9995, 0.5),
            "met every target on the mean, but xr fell short in 50.0% of the cells'",
        ),
        (sla(0.9995), "met every target, on the mean and in each cell's 10 s windows."),
        (sla(0.99, 0.5), "But mine missed the target of xr."),
    ],
)
def test_met_says_what_was_checked(kept, words):
    assert words in verdict({"mine": row(1, 2, ai=sla(1), xr=kept)}, "Here")


def test_a_controller_far_from_a_target_is_named_and_leaves_the_axis_to_the_others():
    rows = {name: row(1, xr=sla(own)) for name, own in [("bad", 0.4), ("a", 0.998), ("b", 0.9995)]}
    figure = target_figures(rows)[0]
    assert {own.name: own.y[0] for own in figure.series} == {
        "a": 0.998,
        "b": 0.9995,
        "target": 0.999,
    }
    assert figure.notes[0] == "bad lies below the axis, at 40.00%."


def test_each_scenarios_targets_and_hand_overs_are_shown_with_the_same_marks(run, capsys):
    start = 'extends = "nominal"\ncontrol.episode_s = 4\n'
    Path("a.toml").write_text(start + "slices.ai.target_on_time = 1\nslices.ai.load = 3")
    Path("b.toml").write_text(start + "slices.xr.target_on_time = 0.3\nradio.bandwidth_mhz = 400")
    result = run(
        "evaluate --controllers tuned causal-cell --scenario a.toml b.toml --episodes 2 --samples 8"
    )
    report = of_evaluation(result)
    figures = {own.title: own for own in report.standalone_figures()}
    missed = result["scenarios"]["a"]["controllers"]["tuned"]["sla"]["ai"]["violations"]
    assert figures["Violations, on a"].series[0].y == [missed] != [0]
    zeros = figures["Violations, on b"]
    assert zeros.notes[0] == "Every value is zero." and zeros.y.range[1] == 1
    assert all("(with searches of 8 samples)" in own.about for own in figures.values())
    assert "missed the target of ai on a" in report.verdict

    evaluate.show(result)
    printed = capsys.readouterr().out
    assert "tuned *§" in printed and report.verdict in printed
    assert [note[0] for note in report.warnings][:2] == ["*", "§"]
    assert all(note in printed for note in report.warnings)
    reason = result["controllers"]["causal-cell"]["handed_over_because"][0]
    assert any(note.startswith("‡") and reason in note for note in report.warnings)


def test_a_sweep_says_who_won_where_and_why_a_planner_handed_over(run, short, capsys):
    line = "sweep --vary radio.bandwidth_mhz=20,400 --controllers tuned causal-cell --episodes 2"
    result = run(f"{line} {short} --out out")
    assert "episode_costs" not in Path("out/sweep.csv").read_text()
    for own, costs in zip(result["rows"], [(10, 20), (5, 10), (9, 20), (10, 19.5)], strict=True):
        own |= {"cost": sum(costs) / 2, "episode_costs": costs}
    words = of_sweep(result).verdict.replace(" *", "")
    assert words == (
        "causal-cell cost least at 1 of 2 points (radio.bandwidth_mhz=20), 50.0% below the next "
        "best. tuned cost least at 1 of 2 points (radio.bandwidth_mhz=400), 1.7% below the next "
        "best. At 1 of them its lead may be chance."
    )
    sweep.show(result)
    for text in (capsys.readouterr().out, Path("out/sweep.html").read_text()):
        assert "cost least at" in text and "bandwidth_mhz is 400" in text


def test_whatif_says_what_moves_from_where_and_the_effect_with_its_interval():
    def forecast(mean):
        return {"mbps": {"mean": [mean] * 5, "low": [mean - 0.5] * 5, "high": [mean + 1] * 5}}

    report = of_whatif(
        {
            "run": "a",
            "step_s": 1,
            "set": ["embb"],
            "last_controls": {"embb": 6, "mmtc": 36, "mode": "fast"},
            "controls": {"embb": [24] * 5, "mmtc": [18] * 5, "mode": ["fast"] * 5},
            "history": {"mbps": [1] * 4},
            "forecasters": {"mbps": "network"},
            "targets": forecast(4),
            "if_unchanged": forecast(1),
        }
    )
    (figure,) = report.standalone_figures()
    assert figure.about == "After run a, with embb from 6 to 24, which moves mmtc from 36 to 18."
    assert report.verdict.endswith("1 if unchanged: an effect of +3 (90% interval +2.5 to +4).")
    assert report.tables[0].rows[2] == ["mode", "kept", "fast", "fast"]
