"""The ad hoc player, in a browser."""

import re
from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import to_rgba_array
from reading import readouts

from ransim_fast.adhoc import AdHocScenario, AdHocSimulator
from ranwm.adhoc.policies import run_policy
from ranwm.reporting.figures import COLOURS


def test_the_ad_hoc_player_shows_two_policies_to_the_last_death(visit, run):
    Path("weak.toml").write_text('extends = "manet"\n[energy]\nbattery_j = 0.1')
    run("adhoc play --out adhoc.html --scenario weak.toml --policies dmac lowest-id --seed 3")
    page = visit("adhoc.html")
    assert page.locator("#maps h2").all_inner_texts() == ["weak under dmac", "weak under lowest-id"]
    painted = page.evaluate(
        """() => { const order = [];
            Pen.prototype.mark = (at, radius, shape, fill) => order.push(fill);
            paintMap(state.maps[0].canvas, state.scene, state.maps[0].run.map, 3);
            return order; }"""
    )
    assert [*dict.fromkeys(painted)] == ["paper", "blue", "vermilion"] and painted[-1] != "blue"

    alive = []
    for _ in range(16):
        page.keyboard.press("ArrowRight")
        captions = page.locator(".caption").all_inner_texts()
        counts = [[*map(int, re.findall(r"(\d+) (?:served|as heads|alive)", c))] for c in captions]
        charted = [readouts(page, title) for title in ("Served in", "Heads in", "Alive")]
        assert counts == np.transpose(charted).tolist()
        alive.append(counts[1][2])
    assert len({*alive}) > 2

    page.keyboard.press("End")
    runs = [
        run_policy(name, AdHocScenario.load("weak.toml"), [3]) for name in ("dmac", "lowest-id")
    ]
    served = [own["served_rounds"][0] for own in runs]
    assert readouts(page, "Served so far") == pytest.approx(served, abs=0.06)
    assert f"{max(served):.0f} rounds a node" in page.inner_text(".verdict")
    assert page.inner_text("#clock") == f"round {max(own['last_death'][0] for own in runs):.0f}"
    assert readouts(page, "Alive") == [0, 0]
    assert all(text.endswith("50 dead.") for text in page.locator(".caption").all_inner_texts())
    assert {"round", "served", "dmac"} <= {*page.locator("dt").all_inner_texts()}


@pytest.mark.parametrize(
    ("size_m", "width", "scheme"),
    [((10, 10), 1300, "light"), ((5000, 200), 375, "dark"), ((20, 900), 1300, "light")],
)
def test_true_positions_fill_the_map_and_links_can_be_seen(visit, run, size_m, width, scheme):
    Path("a.toml").write_text(
        f"nodes = 20\nrounds = 2\nrange_m = {max(size_m) / 4}\n"
        f"area = {{width_m = {size_m[0]}, depth_m = {size_m[1]}}}"
    )
    run("adhoc play --out a.html --scenario a.toml --policies dmac --seed 3 --nodes 20")
    true_m = AdHocSimulator("a.toml", [3]).network.position_m[0, :, :2]
    page = visit("a.html", width, color_scheme=scheme)
    assert page.inner_text("#maps h2") == "a (with 20 nodes) under dmac"
    corners, drawn, lines = page.evaluate(
        """() => { const [{ canvas, run }, { ground }] = [state.maps[0], state.scene];
            const [pen, lines] = [new Pen(canvas, ground.extent_m), []];
            Pen.prototype.lines = (_, colour) => lines.push(pen.shade(colour));
            paintMap(canvas, state.scene, run.map, 0);
            const corners = [ground.extent_m.slice(0, 2), ground.extent_m.slice(2)];
            const placed = (points) => points.map((own) => pen.place(own));
            return [placed(corners), placed(ground.positions_m[0]), lines]; }"""
    )
    spans, box = np.diff(corners, axis=0)[0], page.locator("canvas").bounding_box()
    assert np.abs(corners[0] + spans * true_m / size_m - drawn).max() < 0.6
    assert (np.abs(spans) > [0.75 * box["width"], max(0.75 * box["height"], 140)]).all()
    assert min(contrast(own, getattr(COLOURS["paper"], scheme)) for own in lines) >= 3


def contrast(*colours):
    """WCAG's ratio."""
    rgb = to_rgba_array(colours)[:, :3]
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    darker, lighter = np.sort(linear @ [0.2126, 0.7152, 0.0722]) + 0.05
    return lighter / darker
