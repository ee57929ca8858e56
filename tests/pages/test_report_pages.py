"""The reports, in a browser."""

import csv
from pathlib import Path

import pytest
from reading import HOSTILE, card, saved, swipe

from ranwm.reporting.exports import as_figures
from ranwm.reporting.figures import Axis, Figure, Series
from ranwm.reporting.report import Report


@pytest.mark.parametrize(
    ("line", "figure"),
    [
        (
            "evaluate --controllers tuned causal --episodes 2 --scenario odd.toml",
            "Latency of xr jobs",
        ),
        (
            "validate --controllers causal --episodes 1 --futures 2 --scenario odd.toml",
            "Calibration",
        ),
        (
            "adhoc evaluate --policies dmac leach --duration-s 20",
            "Connectivity, with 95% intervals",
        ),
        ("adhoc validate --nodes 30 --episodes 1 --starts 2", "Imagined against real return"),
    ],
)
def test_reports_draw_and_save_their_figures(visit, run, refused, line, figure):
    Path("odd.toml").write_text(f'name = "={HOSTILE}"\n[control]\nepisode_s = 10')
    run(f"{line} --report report.html --csv numbers.csv")
    page = visit("report.html", width=375, has_touch=True)
    name, words = saved(page, figure)
    assert name.startswith(f"report-{figure.split()[0].strip(',')}")
    assert figure in words and "from seed" in words
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    if line.startswith("evaluate"):
        assert page.locator(".xtick").first.text_content() == f"={HOSTILE}"
        for part in ("deadline, 30 ms", "logarithmic", "cumulative", "tuned *", "not tuned"):
            assert part in words
        for plot in page.locator(".js-plotly-plot").all():
            for axis in (".xtick", ".ytick"):
                ticks = plot.locator(axis).all_text_contents()
                assert len({*ticks}) == len(ticks) > 0
        plot = card(page, figure).locator(".js-plotly-plot")
        before = plot.locator(".xtick").all_text_contents()
        swipe(page, plot, right=40, down=-60)
        assert plot.locator(".xtick").all_text_contents() == before

    with Path("numbers.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header[2:] == ["metric", "value"]
    assert len(rows) > 10
    assert "odd" not in line or rows[0][0] == f"'={HOSTILE}"
    assert "exists already" in refused(f"{line} --csv numbers.csv")


def test_a_band_is_read_on_hover_and_a_hidden_line_stays_out_of_the_saved_figure(visit, tmp_path):
    band = Series("band", [0, 1], [2, 2], "band", low=[1, 1.25], high=[3, 4.5])
    figure = Figure("Forecast", Axis("x"), Axis("y"), [band, Series("wild", [0, 1], [0, 900])])
    (tmp_path / "a.html").write_bytes(as_figures(Report("t", "about", [figure], [])))
    page = visit(tmp_path / "a.html")
    page.locator(".legendtoggle").last.click()
    page.wait_for_function("plots[0].layout.yaxis.range[1] < 10")
    x, y = page.evaluate(
        """() => { const { xaxis, yaxis } = plots[0]._fullLayout;
            const box = plots[0].getBoundingClientRect();
            return [box.x + xaxis._offset + xaxis.l2p(1) - 2,
                box.y + yaxis._offset + yaxis.l2p(4.5)]; }"""
    )
    page.mouse.move(x, y)
    assert "1.25 to 4.5" in page.locator(".hovertext").text_content()
    words = saved(page, "Forecast")[1]
    assert "Hidden: wild." in words and words.count("wild") == 1
