"""The RAN's player, in a browser."""

import re

import numpy as np
import pytest
from reading import HOSTILE, card, readouts, saved, swipe

import ranwm
from ransim_fast import Scenario, Simulator
from ranwm.play import play


@pytest.fixture(scope="module")
def scenes():
    short = Scenario.load("nominal").replace({"control.episode_s": 40})
    return [short.replace(name=HOSTILE), short.replace(name="seven", network={"cells": 7})]


@pytest.fixture(scope="module")
def player(tmp_path_factory, scenes):
    path = tmp_path_factory.mktemp("pages") / "player.html"
    play(path, ["causal-cell", "lookahead"], scenes, seed=3)
    return path


def test_the_values_shown_are_the_episodes(visit, player, scenes):
    page = visit(player)
    for index, name, cell in [(0, "causal-cell", 0), (1, "lookahead", 5)]:
        episodes = ranwm.run_episodes(name, scenes[index], [3])
        page.select_option("[name=Scene]", index=index)
        page.select_option("[name=Controller]", name)
        page.select_option("[name=Charts]", "all cells")
        page.fill("#scrub", "24")
        assert page.inner_text("#clock") == "25 s"
        paid = readouts(page, "Running cost on this seed")[3 - 2 * index]
        assert paid == pytest.approx(episodes.costs[0, :25].sum(), abs=0.006)
        users = sum(episodes.field(f"{own}.sessions")[0, 24].sum() for own in scenes[0].slices)
        assert page.inner_text(".caption").startswith(f"{users:.0f} users")

        page.select_option("[name=Charts]", f"cell {cell}")
        queues = [episodes.field(f"{own}.queue_mbit")[0, 24, cell] for own in scenes[0].slices]
        assert readouts(page, "Queues") == pytest.approx(queues, abs=0.006)
        theta = np.broadcast_to(episodes.actions[0, 24], (scenes[index].cells, 7))[cell]
        assert readouts(page, "θ of the") == pytest.approx(theta, abs=0.006)

    costs = {
        name: ranwm.run_episodes(name, scenes[1], [3]).episode_costs[0]
        for name in ("tuned", "lookahead", "needs", "causal-cell")
    }
    best, rival, *_ = sorted(costs, key=costs.get)
    gain = 1 - costs[best] / costs[rival]
    assert re.search(
        f"{best}.* cost least, at {costs[best]:.2f}.* saved {gain:.1%} over [a-z ]*, {rival}",
        page.inner_text(".verdict"),
    )
    assert "tuned, lookahead" in page.inner_text(".warning")
    assert {*costs, "cost"} <= {*page.locator("dt").all_inner_texts()}
    page.select_option("[name=Charts]", "all cells")
    page.keyboard.press("End")
    assert readouts(page, "Running cost on") == pytest.approx([*costs.values()], abs=0.006)


def test_the_pickers_tell_the_truth(visit, player):
    page = visit(player, view="#scene=seven&controller=lookahead&charts=cell+6&time_s=9")
    shown = readouts(page, "Running cost by")
    page.goto("about:blank")
    page.go_back()
    picked = page.locator("#pickers option:checked").all_inner_texts()
    assert picked == ["seven", "lookahead", "cell 6"]
    assert page.inner_text("#maps h2") == "seven under lookahead"
    assert (page.inner_text("#clock"), readouts(page, "Running cost by")) == ("10 s", shown)

    page.locator("canvas").click()  # its middle
    assert page.input_value("[name=Charts]") == "cell 0"
    page.select_option("[name=Charts]", "cell 6")
    page.select_option("[name=Scene]", index=0)
    assert page.input_value("[name=Charts]") == "all cells"
    assert page.locator("[name=Charts] option").count() == 1 + 3


def test_a_saved_chart_stands_alone_and_a_dark_page_is_legible(visit, player):
    page = visit(player, view="#scene=seven&charts=cell+2&time_s=19", color_scheme="light")
    darken = page.context.new_cdp_session(page)  # as a browser does by itself
    darken.send("Emulation.setAutoDarkModeOverride", {"enabled": True})
    page.reload()
    name, words = saved(page, "Late or dropped")
    assert name == "player-seven-causal-cell-cell-2-20-s-Late-or-dropped-jobs.svg"
    for part in (
        "Late or",
        "seven, causal-cell, cell 2",
        "seed 3",
        "at 20 s",
        "90% band",
        "not tuned",
    ):
        assert part in words
    assert saved(page, "θ of")[0].endswith("-theta-of-the-lookahead-rule.svg")

    assert page.evaluate(
        """() => state.charts.filter((chart) => chart.follows).every((chart) =>
            [3, 20, 37].every((step) => {
                chart.show(step);
                const { series, y } = chart.drawn;
                return series.every((own) => Math.max(...(own.high ?? [])) <= y.range[1]);
            }))"""
    )
    paper, *inks = page.evaluate(
        """() => [getComputedStyle(document.querySelector("section")).backgroundColor,
            ...[...document.querySelectorAll(".js-line")].map((line) => line.style.stroke)]"""
    )
    brightness = [np.mean([*map(int, re.findall(r"\d+", own))]) for own in (paper, *inks)]
    assert brightness[0] < 50 < 110 < min(brightness[1:])


def test_scrubbing_moves_map_charts_and_forecast_together(visit, player):
    page = visit(player)

    def look():
        return page.evaluate(
            """() => [document.querySelector("canvas").toDataURL(),
                [...document.querySelectorAll(".cursor")].map((c) => c.offsetLeft),
                document.querySelectorAll(".js-plotly-plot")[2].data.at(-2).x]"""
        )

    first_map, first_cursors, first_forecast = look()
    page.keyboard.press("Shift+ArrowRight")
    later_map, later_cursors, later_forecast = look()
    assert first_map != later_map
    assert len(later_cursors) == 9
    assert all(later > first for first, later in zip(first_cursors, later_cursors, strict=True))
    assert (first_forecast, later_forecast) == ([2, 3, 4, 5, 6, 7], [12, 13, 14, 15, 16, 17])

    frame = page.locator(".frame").nth(1)
    frame.click(position={"x": frame.bounding_box()["width"] - 12, "y": 40})
    assert page.inner_text("#clock") == "40 s"

    box = card(page, "Queues").locator(".frame").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 40)
    page.mouse.down()
    pressed = int(page.input_value("#scrub"))
    for _ in range(3):  # a pointer that rests must not run on
        page.mouse.move(box["x"] + box["width"] / 2 - (box["width"] - 66) / 5, box["y"] + 40)
    page.mouse.up()
    assert int(page.input_value("#scrub")) == pressed - 35 / 5


def test_it_plays_pauses_and_changes_speed_by_keyboard(visit, player):
    page = visit(player)
    page.keyboard.press("Space")
    page.wait_for_function("scrub.value >= 2")
    page.keyboard.press("Space")
    assert page.inner_text("#play") == "Play"
    page.keyboard.press("Home")
    for key in "++-":
        page.keyboard.press(key)
    assert (page.inner_text("#clock"), page.input_value("#speed")) == ("1 s", "10")


def test_going_back_to_a_playing_page_returns_to_the_moment_it_was_left(visit, player):
    page = visit(player)
    page.evaluate("addEventListener('pagehide', () => (sessionStorage.left = clock.value))")
    page.select_option("#speed", "10")
    page.click("#play")
    page.wait_for_function("scrub.value >= 3")
    page.goto("about:blank")
    page.go_back()
    assert page.inner_text("#clock") == page.evaluate("sessionStorage.left") != "1 s"


def test_a_forecast_is_read_on_hover_and_hidden_lines_free_the_axis(visit, player):
    page = visit(player, view="#time_s=19")
    queues = card(page, "Queues")
    frame = queues.locator(".frame")
    frame.hover(position={"x": 54 + (frame.bounding_box()["width"] - 66) * 22 / 35, "y": 40})
    chart = page.evaluate("DATA.scenes[0].runs[0].charts[0][1]")
    tip = queues.locator(".tip").inner_text().splitlines()
    assert tip[0] == "22 s" and page.inner_text("#clock") == "20 s"
    for line in chart["lines"]:
        name, made = line["name"], line["forecasts"][20]
        assert f"{name}  {line['values'][21]:g}" in tip
        assert f"{name}: forecast  {made['mean'][1]:g}" in tip
        assert f"{name}: 90% band  {made['low'][1]:g} to {made['high'][1]:g}" in tip

    plot, top = queues.locator(".js-plotly-plot"), "(plot) => plot.layout.yaxis.range[1]"
    before = plot.evaluate(top)
    for name in ("xr", "ai"):
        queues.get_by_role("button", name=name).click()
    assert plot.evaluate(top) < before / 5
    assert all(
        name.startswith("voice") for name in plot.evaluate("(p) => p.data.map((t) => t.name)")
    )
    assert "Hidden: xr, ai." in saved(page, "Queues")[1]


def test_a_bad_rival_does_not_set_a_targets_axis_nor_a_long_name_hide_numbers(visit, tmp_path):
    scene, name = (
        Scenario.load("factory").replace(
            {"control.episode_s": 30, "slices.data.target_mbit_per_s": 25}
        ),
        "long_" * 20,
    )
    play(tmp_path / "a.html", {name: ranwm.load_controller("lookahead")}, [scene], samples=8)
    page = visit(tmp_path / "a.html", width=375)
    assert "factory (with searches of 8 samples)" in page.inner_text(".verdict")
    chart = card(page, "control jobs on time")
    lowest = "(plot) => [plot.layout.yaxis.range[0], Math.min(...plot.data[0].y)]"
    axis, tuned = chart.locator(".js-plotly-plot").evaluate(lowest)
    assert tuned < 99 < axis < 99.9 and "Beyond the axis: tuned" in chart.inner_text()
    chart.get_by_role("button", name=name).click()
    assert chart.locator(".js-plotly-plot").evaluate(lowest)[0] < tuned

    assert page.evaluate("document.documentElement.scrollWidth") == 375
    table = card(page, "Targets, on").locator(".sideways")
    first_number = table.locator("td:not(.name)").first.bounding_box()
    assert first_number["x"] + first_number["width"] < 375
    table.press("ArrowRight")
    page.wait_for_function("document.activeElement.scrollLeft > 0")
    assert page.inner_text("#clock") == "1 s"


def test_a_small_cells_users_are_where_they_are(visit, tmp_path):
    small = {"users.radius_m": 12, "network.site_spacing_m": 20, "control.episode_s": 2}
    scene = Scenario.load("factory").replace(small)
    play(tmp_path / "a.html", ["lookahead"], [scene], seed=3)
    simulator = Simulator(scene, [3], "lookahead")
    simulator.step(simulator.rule.default)
    drawn = np.array(visit(tmp_path / "a.html").evaluate("state.scene.ground.users[0]"))
    assert drawn[:, 0] == pytest.approx(simulator.users()["x_m"], abs=0.02)


def test_sectors_are_drawn_apart_and_can_be_chosen(visit, tmp_path):
    scene = Scenario.load("3gpp_umi").replace({"network.cells": 9, "control.episode_s": 2})
    play(tmp_path / "a.html", ["lookahead"], [scene], seed=3)
    page = visit(tmp_path / "a.html")
    ground = page.evaluate("state.scene.ground")
    ahead = np.subtract(ground["cells_m"], ground["sites_m"]) @ [1, 1j]
    assert np.angle(ahead, deg=True) == pytest.approx([30, 150, -90] * 3, abs=1)
    canvas = page.locator("#maps canvas").first
    place = (
        "(c) => new Projection(c, state.scene.ground.extent_m).place(state.scene.ground.cells_m[4])"
    )
    canvas.click(position=dict(zip("xy", canvas.evaluate(place), strict=True)))
    assert "Choose cell 4 again" in page.inner_text(".caption")


def test_a_hostile_name_is_text_and_a_phone_needs_no_sideways_scroll(visit, player):
    page = visit(player, width=375, has_touch=True)
    assert page.inner_text("#maps h2") == f"{HOSTILE} under causal-cell"
    assert page.locator("option").first.inner_text() == HOSTILE
    assert page.evaluate("document.documentElement.scrollWidth") == 375

    frame = card(page, "Queues").locator(".frame")
    swipe(page, frame, right=60, down=0)
    clock = page.inner_text("#clock")
    assert clock != "1 s"
    top = page.evaluate("scrollY")
    swipe(page, frame, right=2, down=-120)
    page.wait_for_function(f"scrollY > {top}")
    assert page.inner_text("#clock") == clock


def test_targets_and_throughput_at_steps_under_a_second(visit, tmp_path):
    scene = Scenario.load("factory").replace(control={"period_s": 0.2, "episode_s": 4})
    play(tmp_path / "factory.html", ["lookahead"], [scene], seed=3)
    page = visit(tmp_path / "factory.html", view="#charts=cell+1&time_s=1.2")
    assert page.inner_text("#clock") == "1.4 s"
    simulator = Simulator(scene, [3], "lookahead")
    theta = ranwm.load_controller("lookahead").theta_for(scene)
    fields = scene.layout.view(np.concatenate([simulator.step(theta)[0] for _ in range(7)]))

    def so_far(field):
        return fields[field][:, 1].sum()

    ended = so_far("control.on_time") + so_far("control.late") + so_far("control.dropped")
    on_time, rate = 100 * so_far("control.on_time") / ended, so_far("data.served_mbit") / 3 / 1.4
    assert readouts(page, "control jobs on time")[1::2] == pytest.approx([on_time, 99.9], abs=1e-3)
    assert readouts(page, "data throughput")[1::2] == pytest.approx([rate, 10], abs=1e-3)
    served = fields["data.served_mbit"][-1, 1] / 0.2
    assert readouts(page, re.compile("^Throughput"))[2] == pytest.approx(served, abs=0.006)
    assert "target" in page.inner_text(".verdict")
    assert "10.00 Mbit/s" in card(page, "Targets, on").inner_text()


def test_hand_overs_are_shown_and_have_no_forecast(visit, tmp_path):
    wide = Scenario.load("nominal").replace({"radio.bandwidth_mhz": 400, "control.episode_s": 4})
    play(tmp_path / "wide.html", ["causal-cell"], [wide])
    page = visit(tmp_path / "wide.html")
    assert readouts(page, "Hand-overs") == [3]
    assert "causal-cell: left 100% of its decisions" in page.inner_text("#summary")
    for part in (page.locator("#summary"), card(page, "Hand-overs")):
        assert "bandwidth_mhz is 400" in part.inner_text()
    assert "forecast" not in card(page, "Queues").inner_text()
