"""The players and reports, in headless Chromium."""

import csv
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import ranwm
from ransim_fast import Scenario
from ransim_fast.adhoc import AdHocScenario
from ranwm.adhoc.policies import run_policy
from ranwm.play import play

HOSTILE = "</script><b>x"
QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update"


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium") and not os.environ.get("CI"):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=QUIET.split()
        )


@pytest.fixture
def visit(browser):
    """Opens a page, and fails the test if it asks for anything or reports any error."""
    context, complaints = browser.new_context(offline=True), []

    def visit(path, width=1300):
        page, url = context.new_page(), Path(path).resolve().as_uri()
        page.set_viewport_size({"width": width, "height": 800})
        page.on(
            "request",
            lambda r: (
                r.url == url or r.url.startswith(("blob:", "data:")) or complaints.append(r.url)
            ),
        )
        page.on(
            "console", lambda message: message.type == "error" and complaints.append(message.text)
        )
        page.on("pageerror", lambda error: complaints.append(error))
        page.goto(url)
        return page

    yield visit
    context.close()
    assert not complaints


@pytest.fixture(scope="module")
def scenes():
    short = Scenario.load("nominal").replace({"control.episode_s": 40})
    return [short.replace(name=HOSTILE), short.replace(name="seven", network={"cells": 7})]


@pytest.fixture(scope="module")
def player(tmp_path_factory, scenes):
    path = tmp_path_factory.mktemp("pages") / "player.html"
    play(path, ["causal-cell", "lookahead"], scenes, seed=3)
    return path


def readouts(page, title):
    values = page.locator("section", has=page.get_by_role("heading", name=title)).locator(".key b")
    return [float(text) for text in values.all_inner_texts()]


def test_the_values_shown_are_the_episodes(visit, player, scenes):
    page = visit(player)
    for index, name, cell in [(0, "causal-cell", 0), (1, "lookahead", 5)]:
        episodes = ranwm.run_episodes(name, scenes[index], [3])
        page.select_option("[name=Scene]", index=index)
        page.select_option("[name=Controller]", name)
        page.select_option("[name=Charts]", "all cells")
        page.fill("#scrub", "24")
        assert page.inner_text("#clock") == "25 s"
        paid = readouts(page, "Running cost on this seed")[2 - index]
        assert paid == pytest.approx(episodes.costs[0, :25].sum(), abs=0.006)
        users = sum(episodes.field(f"{own}.sessions")[0, 24].sum() for own in scenes[0].slices)
        assert page.inner_text(".caption").startswith(f"{users:.0f} users")

        page.select_option("[name=Charts]", f"cell {cell}")
        queues = [episodes.field(f"{own}.queue_mbit")[0, 24, cell] for own in scenes[0].slices]
        assert readouts(page, "Queues") == pytest.approx(queues, abs=0.006)
        theta = np.broadcast_to(episodes.actions[0, 24], (scenes[index].cells, 7))[cell]
        assert readouts(page, "θ of the") == pytest.approx(theta, abs=0.006)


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
    assert len(later_cursors) == 8
    assert all(later > first for first, later in zip(first_cursors, later_cursors, strict=True))
    assert (first_forecast, later_forecast) == ([2, 3, 4, 5, 6, 7], [12, 13, 14, 15, 16, 17])

    frame = page.locator(".frame").nth(1)
    frame.click(position={"x": frame.bounding_box()["width"] - 12, "y": 40})
    assert page.inner_text("#clock") == "40 s"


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


def test_a_hostile_name_is_text_and_a_phone_needs_no_sideways_scroll(visit, player):
    page = visit(player, width=375)
    assert page.inner_text("#maps h2") == f"{HOSTILE} under causal-cell"
    assert page.locator("option").first.inner_text() == HOSTILE
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_the_ad_hoc_player_shows_two_policies(visit, run):
    run("adhoc play --out adhoc.html --duration-s 150 --seed 3")
    page = visit("adhoc.html")
    page.keyboard.press("End")
    assert page.locator("#maps h2").all_inner_texts() == [
        "manet under wm-cluster",
        "manet under lowest-id",
    ]
    scenario = AdHocScenario.load("manet").replace(rounds=150)
    served = [
        run_policy(name, scenario, [3])["served_rounds"][0] for name in ("wm-cluster", "lowest-id")
    ]
    assert readouts(page, "Served so far") == pytest.approx(served, abs=0.06)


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
    page = visit("report.html")
    with page.expect_download() as download:
        page.locator("section", has=page.get_by_role("heading", name=figure)).get_by_role(
            "button"
        ).click()
    assert Path(download.value.path()).read_text().startswith("<svg")
    if line.startswith("evaluate"):
        assert page.locator(".xtick").first.text_content() == f"={HOSTILE}"

    with Path("numbers.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header[2:] == ["metric", "value"]
    assert len(rows) > 10
    assert "odd" not in line or rows[0][0] == f"'={HOSTILE}"
    assert "exists already" in refused(f"{line} --csv numbers.csv")
